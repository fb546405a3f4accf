"""Encoders, heads and checkpoint files."""
