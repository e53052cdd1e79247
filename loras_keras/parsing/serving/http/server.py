"""Runs the application under uvicorn."""

import ipaddress
import logging
import signal
import socket
from pathlib import Path

import uvicorn

from loras_keras.errors import InputError
from loras_keras.parsing.serving.http.app import make_app
from loras_keras.parsing.trained_model import TrainedModel

logger = logging.getLogger(__name__)

_SECONDS_TO_FINISH = 30


def serve(folder: Path, host: str, port: int, token: str | None) -> None:
    """Takes the port first, accepts connections once the model is warm, and returns on SIGTERM."""
    with _bound(host, port) as listener:
        app = make_app(TrainedModel.load(folder.expanduser()), token)
        address, port = listener.getsockname()[:2]
        if not token and not ipaddress.ip_address(address).is_loopback:
            logger.warning("Other machines can reach this server, and it has no --token.")
        # The access log would hold the tokens.
        options = {"access_log": False, "timeout_graceful_shutdown": _SECONDS_TO_FINISH}
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", **options))  # type: ignore[arg-type]
        # uvicorn passes the signal on once it has finished its requests.
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, server.handle_exit)
        listener.listen(server.config.backlog)
        logger.info(f"Serving {folder} at http://{f'[{host}]' if ':' in host else host}:{port}")
        server.run([listener])


def _bound(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port}: {error.strerror}; name another --host or --port"
        ) from None
    return listener
