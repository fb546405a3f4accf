"""Training of the two-stage baseline tracker."""
