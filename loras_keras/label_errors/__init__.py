"""Finds the rows whose labels are probably wrong."""
