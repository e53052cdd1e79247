"""The three studies of the paper on structural smoothing."""
