"""Utterances, their parse trees, and the files that hold them. Nothing here imports Keras."""

from loras_keras.data.example import Example
from loras_keras.data.reading import read
from loras_keras.data.tree import Tree

__all__ = ["Example", "Tree", "read"]
