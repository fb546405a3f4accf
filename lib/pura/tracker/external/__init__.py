"""Everything that serves other people's trackers."""
