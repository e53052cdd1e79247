"""Utterances, their trees, and the files that hold them. Nothing here imports Keras."""
