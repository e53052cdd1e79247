"""The maths, as pure functions on tensors. The losses, the layers and the parser all call it."""
