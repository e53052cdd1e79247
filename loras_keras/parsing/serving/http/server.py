"""Runs the application under uvicorn."""

import asyncio
import ipaddress
import logging
import os
import signal
import socket
import threading
from pathlib import Path

import uvicorn

from loras_keras.errors import InputError
from loras_keras.parsing.serving.http.app import App, Options

logger = logging.getLogger(__name__)

_SECONDS_TO_FINISH, _SECONDS_TO_EXIT = 25, 28  # a process manager usually kills after 30


class _Server(uvicorn.Server):
    """Keeps the time limit itself, since uvicorn would cancel requests without a proper reply."""

    def __init__(self, app: App) -> None:
        config = uvicorn.Config(
            app.asgi,
            log_level="warning",
            access_log=False,  # it would hold the tokens
            ws="none",
        )
        super().__init__(config)
        self._app = app

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(_SECONDS_TO_FINISH, self._app.give_up)
        # Python waits for its threads, and neither a batch nor a reload can be interrupted.
        deadline = threading.Timer(_SECONDS_TO_EXIT, os._exit, [0])
        deadline.daemon = True
        deadline.start()
        await super().shutdown(sockets)


def serve(folder: Path, host: str, port: int, options: Options) -> None:
    """Takes the port first, accepts connections once the model is warm, and returns on SIGTERM."""
    with _bound(host, port) as listener:
        server = _Server(App(folder.expanduser(), options))
        address, port = listener.getsockname()[:2]
        if not options.token and not ipaddress.ip_address(address).is_loopback:
            logger.warning("Other machines can reach this server, and it has no --token.")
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
