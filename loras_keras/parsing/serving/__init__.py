"""The parser as a SavedModel."""
