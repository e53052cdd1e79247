"""Entry point of the `loras` command.

It lives outside the package because NumPy and TensorFlow read their environment on import.
"""

import os
import signal
import sys


def main() -> None:
    # Ctrl-C ends the process at once, until `load_parser_code` has done the slow imports.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # oneDNN caches an entry for each shape that it meets, and a server's batches have many.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0" if sys.argv[1:2] == ["serve"] else "1")
    if sys.argv[1:2] == ["serve"]:  # threads that spin would take the cores from its requests
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

    from loras_keras.parsing.cli.app import run

    run()
