"""Parameter files, as in pytracking."""
