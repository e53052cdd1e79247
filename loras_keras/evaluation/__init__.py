"""Scoring a parser."""
