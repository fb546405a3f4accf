"""The local page on which tracks are checked and corrected."""
