"""Reads a request within the server's limits, and answers in JSON, with errors in Rasa's form."""

import asyncio
import datetime
import hmac
import json
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from loras_keras import __version__

MAX_BODY_BYTES = 2**20
HUNG_UP = 499  # as nginx logs it; nobody receives it
_SECONDS_TO_SEND = 10
_REASONS = {
    400: "BadRequest",
    401: "NotAuthenticated",
    404: "NotFound",
    405: "MethodNotAllowed",
    408: "RequestTimeout",
    409: "Conflict",
    413: "PayloadTooLarge",
    500: "ServerError",
    503: "ServiceUnavailable",
}


def authenticate(request: Request, token: str | None, in_body: Any = None) -> None:
    bearer = request.headers.get("authorization", "").partition(" ")[2]
    texts = request.query_params.get("token"), bearer, in_body
    given = (text.encode("utf-8", "surrogatepass") for text in texts if isinstance(text, str))
    if token and not any(hmac.compare_digest(text, token.encode()) for text in given):
        raise HTTPException(401, "pass the token as ?token=... or as Authorization: Bearer ...")


async def fields_of(request: Request, token: str | None) -> dict[str, Any]:
    """Returns the body of a request that has the token. Rasa Core sends that in the body."""
    try:
        fields = await _json_object(request)
    except HTTPException as error:
        if error.status_code != HUNG_UP:
            authenticate(request, token)
        raise
    authenticate(request, token, fields.get("token"))
    if request.query_params.get("emulation_mode"):
        raise HTTPException(400, "emulation_mode is not supported; replies have Rasa's own form")
    return fields


async def _json_object(request: Request) -> dict[str, Any]:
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
        fields = json.loads(body or "{}")
    except ClientDisconnect:
        raise HTTPException(HUNG_UP, "the caller hung up") from None
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive in {_SECONDS_TO_SEND} seconds") from None
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"the body is not valid JSON ({error!s:.100})") from None
    if not isinstance(fields, dict):
        raise HTTPException(400, 'expected a JSON object, such as {"text": "hello"}')
    return fields


def now_of(fields: dict[str, Any]) -> datetime.datetime | None:
    if fields.get("now") is None:
        return None
    try:
        return datetime.datetime.fromisoformat(fields["now"])
    except (TypeError, ValueError):
        raise HTTPException(400, '"now" must be a time such as "2030-01-31T09:00"') from None


def json_response(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


def error_response(request: Request, error: Exception) -> Response:
    known = error if isinstance(error, HTTPException) else HTTPException(500, "the parser failed")
    fields = {"reason": _REASONS.get(known.status_code), "message": known.detail}
    content = {"version": __version__, "status": "failure", **fields, "code": known.status_code}
    return json_response(content, known.status_code, known.headers)
