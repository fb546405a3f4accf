"""Adaptation, one file a method. Knows torch, and nothing of trackers, files or configs."""
