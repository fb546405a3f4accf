"""Methods that correct a frame before a tracker sees it. They need numpy and OpenCV, and no torch."""
