"""The routes of the server, and its limits."""

import asyncio
import datetime
import hmac
import json
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from loras_keras import __version__
from loras_keras.parsing.serving.http.batcher import Batcher, QueueFullError
from loras_keras.parsing.serving.http.replies import Reply, reply_of, reply_to_payload
from loras_keras.parsing.trained_model import TrainedModel
from loras_keras.parsing.values.resolving import resolve

MAX_BODY_BYTES = 2**20
MAX_TEXTS = 256  # in one request
MAX_WAITING = 1024  # messages, of all requests
_BATCH = 64
_ECHOED = 1000  # characters of a text that cannot be parsed
_SECONDS_TO_SEND = 10
_REASONS = {
    400: "BadRequest",
    401: "NotAuthenticated",
    404: "NotFound",
    405: "MethodNotAllowed",
    408: "RequestTimeout",
    413: "PayloadTooLarge",
    500: "ServerError",
    503: "ServiceUnavailable",
}
_WARM_UP = ["hello", "send 20 dollars to the bank on 5 May at 10:30, for two hours"]
_VALUES = ["twenty", "20 dollars", "5 May", "tomorrow", "10:30", "two hours", "no value"]


class _Message(NamedTuple):
    text: str
    now: datetime.datetime


def make_app(model: TrainedModel, token: str | None = None) -> Starlette:
    """Returns the ASGI application, once the model has traced its graphs and is warm."""
    page = resources.files(__package__).joinpath("page.html").read_text("utf-8")

    def parse(messages: Sequence[_Message]) -> list[Reply]:
        texts, replies = model.network.tokenizer.within_limits([m.text for m in messages]), []
        for (whole, now), text, guess in zip(messages, texts, model.guess(texts), strict=True):
            found = model.describe(text, guess, now)
            error = {"text": whole[:_ECHOED], "error": found.error}
            replies.append(error if found.error else reply_of(found, model.card, whole))
        return replies

    parse([_Message(text, datetime.datetime.now()) for text in _WARM_UP])
    for slot in model.card.lexicon.kinds:  # a language's rules load on first use
        for text in _VALUES:
            resolve(model.card.lexicon, slot, text, datetime.datetime.now())
    batcher = Batcher(parse, _BATCH, MAX_WAITING)

    async def answer(texts: list[Any], now: datetime.datetime) -> list[Reply]:
        replies = [_refusal(text) or reply_to_payload(text, model.card) for text in texts]
        open_texts = (text for text, reply in zip(texts, replies, strict=True) if not reply)
        messages = [_Message(text, now) for text in open_texts]
        try:
            parsed = iter(await batcher.submit(messages) if messages else [])
        except QueueFullError:
            cause = f"more than {MAX_WAITING} messages are waiting; try again"
            raise HTTPException(503, cause, {"Retry-After": "1"}) from None
        return [reply or next(parsed) for reply in replies]

    async def parse_one(request: Request) -> Response:
        fields = await _fields(request, token)
        (reply,) = await answer([fields.get("text")], _now(fields))
        if "error" in reply:
            raise HTTPException(400, reply["error"])
        return _json(reply)

    async def parse_many(request: Request) -> Response:
        fields = await _fields(request, token)
        if not isinstance(texts := fields.get("texts"), list):
            raise HTTPException(400, 'expected "texts", a list of messages')
        if len(texts) > MAX_TEXTS:
            raise HTTPException(413, f"a batch holds up to {MAX_TEXTS} texts, got {len(texts)}")
        return _json(await answer(texts, _now(fields)))

    async def version(request: Request) -> Response:
        return _json({"version": __version__, "minimum_compatible_version": __version__})

    async def status(request: Request) -> Response:
        _authenticate(request, token)
        card = model.card
        about = {"model_id": card.data_fingerprint, "backbone": card.settings.backbone}
        return _json({**about, "intents": card.rules.intents, "threshold": card.threshold})

    async def health(request: Request) -> Response:
        return _json({"status": "ready"})

    async def home(request: Request) -> Response:
        if "text/html" in request.headers.get("accept", ""):
            return HTMLResponse(page)
        return PlainTextResponse(f"Hello from loras: {__version__}")

    routes = [
        Route("/model/parse", parse_one, methods=["POST"]),
        Route("/model/parse/batch", parse_many, methods=["POST"]),
        *(Route(f"/{route.__name__}", route) for route in (health, version, status)),
        Route("/", home),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _error, Exception: _error})


def _authenticate(request: Request, token: str | None) -> None:
    bearer = request.headers.get("authorization", "").partition(" ")[2]
    given = (text.encode() for text in (request.query_params.get("token", ""), bearer))
    if token and not any(hmac.compare_digest(text, token.encode()) for text in given):
        raise HTTPException(401, "pass the token as ?token=... or as Authorization: Bearer ...")


async def _fields(request: Request, token: str | None) -> dict[str, Any]:
    _authenticate(request, token)
    if request.query_params.get("emulation_mode"):
        raise HTTPException(400, "emulation_mode is not supported; replies have Rasa's own form")
    too_large = HTTPException(413, f"the body is longer than {MAX_BODY_BYTES:,} bytes")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_TO_SEND):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
        fields = json.loads(body)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive in {_SECONDS_TO_SEND} seconds") from None
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"the body is not valid JSON ({error!s:.100})") from None
    if not isinstance(fields, dict):
        raise HTTPException(400, 'expected a JSON object, such as {"text": "hello"}')
    return fields


def _now(fields: dict[str, Any]) -> datetime.datetime:
    if fields.get("now") is None:
        return datetime.datetime.now()
    try:
        return datetime.datetime.fromisoformat(fields["now"])
    except (TypeError, ValueError):
        raise HTTPException(400, '"now" must be a time such as "2030-01-31T09:00"') from None


def _refusal(text: Any) -> Reply | None:
    """Answers at once what the parser would refuse, so that it never holds up a batch."""
    if not isinstance(text, str):
        return {"text": None, "error": '"text" must be a string'}
    return None if text.strip() else {"text": text[:_ECHOED], "error": "the utterance is blank"}


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


def _error(request: Request, error: Exception) -> Response:
    known = error if isinstance(error, HTTPException) else HTTPException(500, "the parser failed")
    fields = {"reason": _REASONS.get(known.status_code), "message": known.detail}
    content = {"version": __version__, "status": "failure", **fields, "code": known.status_code}
    return _json(content, known.status_code, known.headers)
