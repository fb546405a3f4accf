"""Metrics and intervals. Imports no torch."""
