"""Sources of images, their split, and augmented batches."""
