"""Following one target: its motion, its searches and its crops. `external/` runs the trackers of others."""
