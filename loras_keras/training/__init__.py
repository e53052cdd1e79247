"""Training a parser."""
