"""What differs by Keras backend.

`generic` documents each function, and gives it in `keras.ops` where that is possible. The file of
the backend in use replaces the functions that it does otherwise.
"""

from typing import TYPE_CHECKING

import keras

from loras_keras.backend.generic import *  # noqa: F403
from loras_keras.backend.generic import Tensor, Tensors, Visit  # noqa: F401

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
ON_JAX = keras.backend.backend() == "jax"

if not TYPE_CHECKING:
    if ON_TENSORFLOW:
        from loras_keras.backend.tensorflow import *  # noqa: F403
    elif ON_JAX:
        from loras_keras.backend.jax import *  # noqa: F403
    elif keras.backend.backend() == "torch":
        from loras_keras.backend.torch import *  # noqa: F403
