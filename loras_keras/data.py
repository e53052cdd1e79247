"""Labelled utterances for the parser: reading them from files, and their parse trees."""

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.reading import read
from loras_keras.parsing.data.trees.tree import Tree

__all__ = ["Example", "Tree", "read"]
__path__: list[str] = []  # lets `moved_modules` answer for `loras_keras.data.tree` and its like
