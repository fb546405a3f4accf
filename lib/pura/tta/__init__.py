"""Adaptation. Knows torch, and nothing of trackers, files or configs."""
