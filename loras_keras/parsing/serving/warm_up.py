"""The requests with which TensorFlow Serving warms a model up before it answers anybody."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue


def write_warm_up(folder: Path, batches: Iterable[Sequence[str]]) -> None:
    """Writes a `PredictionLog` for each batch.

    The package that defines that message brings its own TensorFlow, so the few fields are given
    by number.
    """
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
        for texts in batches:
            tensor = tf.make_tensor_proto([text.encode() for text in texts]).SerializeToString()
            model_spec = _field(3, b"serving_default")
            inputs = _field(1, b"utterance") + _field(2, tensor)
            request = _field(1, model_spec) + _field(2, inputs)
            predict_log = _field(1, request)
            writer.write(_field(6, predict_log))


def _field(number: int, content: bytes) -> bytes:
    """A `BytesValue` is a field with the number 1, which its first byte holds."""
    return bytes([number << 3 | 2]) + BytesValue(value=content).SerializeToString()[1:]
