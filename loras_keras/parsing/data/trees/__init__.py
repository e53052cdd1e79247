"""Parse trees and logical forms, and where their words stand in an utterance."""
