"""Sources, sampling and augmentation."""
