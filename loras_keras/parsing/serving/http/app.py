"""The routes of the server."""

import asyncio
import datetime
import logging
import os
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from loras_keras import __version__
from loras_keras.errors import InputError, printable
from loras_keras.parsing.engines.onnx_engine import OnnxEngine
from loras_keras.parsing.serving.http import memory
from loras_keras.parsing.serving.http.batcher import QueueFullError
from loras_keras.parsing.serving.http.monitoring import Metrics, Monitor
from loras_keras.parsing.serving.http.protocol import (
    HUNG_UP,
    authenticate,
    error_response,
    fields_of,
    json_response,
    now_of,
)
from loras_keras.parsing.serving.http.replies import ECHOED, FAILED, Reply, reply_without_model
from loras_keras.parsing.serving.http.service import Message, Observer, Service
from loras_keras.parsing.serving.http.unsure import UnsureFile

logger = logging.getLogger(__name__)

MAX_TEXTS = 256  # in one request
_SECONDS_TO_REPLY = 0.5  # for the last requests of a model that has been replaced
_RETRY = {"Retry-After": "1"}


class Options(NamedTuple):
    token: str | None = None
    log_text: bool = False
    save_unsure: Path | None = None


class App:
    """Serves the model in `folder`, which is warm once this is built. `asgi` is the application."""

    def __init__(self, folder: Path, options: Options) -> None:
        self._folder, self._options, self._metrics = folder, options, Metrics()
        self._observers: list[Observer] = [self._metrics.count]
        if options.save_unsure:
            self._observers.append(UnsureFile(options.save_unsure).add)
        self._service = Service(folder, self._observers)
        if isinstance(self._service.model.engine, OnnxEngine):  # TensorFlow reuses such blocks
            memory.never_keep_large_blocks()
        memory.give_back()
        self._metrics.waiting.set_function(lambda: self._service.batcher.waiting)
        self._metrics.model.info({"model_id": self._service.model_id})
        self._open: set[asyncio.Future[Any]] = set()  # the work that requests wait for
        self._loading: asyncio.Task[str | None] | None = None
        self._freeing: set[asyncio.Task[None]] = set()
        routes = [
            Route("/model/parse", self.parse_one, methods=["POST"]),
            Route("/model/parse/batch", self.parse_many, methods=["POST"]),
            Route("/model", self.reload, methods=["PUT"]),
            Route("/status", self.status),
            Route("/metrics", self.metrics),
            Route("/health", _health),
            Route("/version", _version),
            Route("/", _home),
        ]
        handlers = {HTTPException: error_response, Exception: error_response}
        app = Starlette(routes=routes, exception_handlers=handlers)
        self.asgi = Monitor(app, self._metrics, [route.path for route in routes])

    async def parse_one(self, request: Request) -> Response:
        fields = await fields_of(request, self._options.token)
        (reply,) = await self._answer(request, [fields.get("text")], now_of(fields))
        if "error" in reply:
            raise HTTPException(500 if reply["error"] == FAILED else 400, reply["error"])
        if reply["tree"]:  # a button's intent is the caller's own text
            request.state.logged["intent"] = reply["intent"]["name"]
            request.state.logged["confidence"] = round(reply["confidence"], 3)
        return json_response(reply)

    async def parse_many(self, request: Request) -> Response:
        fields = await fields_of(request, self._options.token)
        if not isinstance(texts := fields.get("texts"), list):
            raise HTTPException(400, 'expected "texts", a list of messages')
        if len(texts) > MAX_TEXTS:
            raise HTTPException(413, f"a batch holds up to {MAX_TEXTS} texts, got {len(texts)}")
        return json_response(await self._answer(request, texts, now_of(fields)))

    async def reload(self, request: Request) -> Response:
        """Loads the folder again. A caller cannot make the server read any other."""
        fields = await fields_of(request, self._options.token)
        named = str(fields.get("model_file", self._folder))
        is_own = os.path.abspath(named) == os.path.abspath(self._folder)
        if not is_own or fields.keys() - {"token", "model_file"}:
            raise HTTPException(400, "the server loads only its own folder; put the model there")
        if self._loading and not self._loading.done():
            raise HTTPException(409, "a model is being loaded; try again", _RETRY)
        self._loading = asyncio.create_task(self._load())
        if cause := await self._while_wanted(request, asyncio.shield(self._loading)):
            raise HTTPException(400, f"the earlier model goes on serving: {cause}")
        return Response(status_code=204)

    async def status(self, request: Request) -> Response:
        authenticate(request, self._options.token)
        card = self._service.card
        return json_response(
            {
                "model_id": self._service.model_id,
                "model_file": str(self._folder),
                "num_active_training_jobs": 0,
                "backbone": card.settings.backbone,
                "intents": card.rules.root_intents,
                "threshold": card.threshold,
                "threshold_on": card.threshold_on,
            }
        )

    async def metrics(self, request: Request) -> Response:
        authenticate(request, self._options.token)
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    def give_up(self) -> None:
        """Answers every request that still waits with 503, so that the server can stop."""
        for work in self._open:
            work.cancel()

    async def _load(self) -> str | None:
        """Returns why the folder cannot be served, if so."""
        old = self._service
        try:
            self._service = await asyncio.to_thread(Service, self._folder, self._observers)
        except Exception as error:
            is_plain = isinstance(error, InputError)
            cause = str(error) if is_plain else f"{type(error).__name__}, see the log"
            logger.warning(printable(f"The model was not loaded: {cause}"), exc_info=not is_plain)
            self._metrics.failed_reloads.inc()
            return cause
        finally:
            self._freeing.add(task := asyncio.create_task(_free(old)))
            task.add_done_callback(self._freeing.remove)
        logger.info(f"Serving the model {self._service.model_id}")
        self._metrics.model.info({"model_id": self._service.model_id})
        return None

    async def _answer(
        self, request: Request, texts: list[Any], now: datetime.datetime | None
    ) -> list[Reply]:
        service, logged = self._service, request.state.logged
        logged |= {"model_id": service.model_id, "messages": len(texts)}
        if self._options.log_text:
            logged["texts"] = [text[:ECHOED] if isinstance(text, str) else None for text in texts]
        replies = [reply_without_model(text, service.card) for text in texts]
        left = [Message(text, now) for text, reply in zip(texts, replies, strict=True) if not reply]
        try:
            work = service.batcher.submit(left) if left else None
        except QueueFullError as error:
            raise HTTPException(503, f"{error}; try again", _RETRY) from None
        parsed = iter(await self._while_wanted(request, work) if work else [])
        return [reply or next(parsed) for reply in replies]

    async def _while_wanted(self, request: Request, work: asyncio.Future[Any]) -> Any:
        """Returns the result of `work`, or cancels it if the caller hangs up first."""
        hang_up = asyncio.ensure_future(request.receive())  # nothing else follows the body
        self._open.add(work)
        try:
            done, _ = await asyncio.wait((work, hang_up), return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._open.remove(work)
            work.cancel()
            hang_up.cancel()
        if work not in done:
            raise HTTPException(HUNG_UP, "the caller hung up")
        if work.cancelled():
            raise HTTPException(503, "the server is stopping; try again", _RETRY)
        return work.result()


async def _free(old: Service) -> None:
    await old.batcher.drained()
    del old
    await asyncio.sleep(_SECONDS_TO_REPLY)
    memory.give_back()


async def _health(request: Request) -> Response:
    return json_response({"status": "ready"})


async def _version(request: Request) -> Response:
    return json_response({"version": __version__, "minimum_compatible_version": __version__})


async def _home(request: Request) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return HTMLResponse(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    return PlainTextResponse(f"Hello from loras: {__version__}")
