"""What any part of the package may need. Nothing here imports Keras."""
