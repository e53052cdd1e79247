"""The study that compares the smoothing methods on four small classification tasks."""
