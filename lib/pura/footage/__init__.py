"""A user's own streams."""
