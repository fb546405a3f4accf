"""Sequences, benchmark layouts, images, video and corruption. Imports no torch."""
