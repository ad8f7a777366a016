"""Image classification with rare classes."""
