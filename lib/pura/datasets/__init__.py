"""One file a benchmark: its layout, splits, labels, attributes, scoring rule and export."""
