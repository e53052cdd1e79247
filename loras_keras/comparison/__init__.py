"""Trains one model with several losses, side by side."""
