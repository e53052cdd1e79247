"""The schedule of α."""

from keras import ops

from loras_keras.backend import Tensor

FINAL, START, END = 0.005, 0.6, 0.85


def annealed(
    initial: float, final: float, progress: Tensor, start: float = START, end: float = END
) -> Tensor:
    """Returns α when that fraction of the run is done. A Python number gives a Python number."""
    share = (progress - start) / max(end - start, 1e-9)
    share = ops.clip(share, 0, 1) if ops.is_tensor(share) else min(max(share, 0), 1)
    return (1 - share) * initial + share * final
