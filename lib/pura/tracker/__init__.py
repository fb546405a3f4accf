"""Crops and the tracking loop."""
