"""Test-time adaptation for RGB-T tracking."""
