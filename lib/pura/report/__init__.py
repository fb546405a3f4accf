"""Tables, plots and pages, for tracking and classification alike."""
