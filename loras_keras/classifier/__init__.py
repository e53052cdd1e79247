"""A user's classifier: reading its data and labels, running it, and wrapping it."""
