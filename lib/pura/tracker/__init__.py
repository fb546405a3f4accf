"""Crops, the tracking loop, and the engines that run a network."""
