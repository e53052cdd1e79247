"""Tokenizers in core TensorFlow ops. Each backbone family names the one that it needs."""
