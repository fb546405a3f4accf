"""One loss a stage."""
