"""Running trackers over data sets: workers, result folders and comparisons."""
