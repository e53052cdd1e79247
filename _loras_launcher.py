"""Entry point of the `loras` command.

It lives outside the package because TensorFlow reads its environment on import. While this
module is loaded, `loras_keras` imports Keras only when a command needs it.
"""

import os


def main() -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

    from loras_keras.parsing.cli.app import run

    run()
