"""What a team sees of a running server: a log line for each request, and Prometheus's metrics."""

import datetime
import json
import logging
import time
from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.parse import Parse

logger = logging.getLogger(__name__)

_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    """No label holds anything that a caller wrote, so callers cannot make the series grow."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "loras_requests", "Requests that have ended.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "loras_request_seconds",
            "The time from a request's start to its reply.",
            ["route"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.batch_size = Histogram(
            "loras_batch_size",
            "The messages that were parsed together.",
            registry=registry,
            buckets=(1, 2, 4, 8, 16, 32, 64),
        )
        self.parses = Counter(
            "loras_parses", "Messages, by their likeliest intent.", ["intent"], registry=registry
        )
        self.fallbacks = Counter(
            "loras_fallbacks", "Those of them that fell back.", ["intent"], registry=registry
        )
        self.model = Info("loras_model", "The model that is being served.", registry=registry)
        self.failed_reloads = Counter(
            "loras_failed_reloads", "Models that could not be loaded.", registry=registry
        )
        self.waiting = Gauge("loras_waiting", "The messages in the queue.", registry=registry)

    def count(self, batch: Sequence[tuple[Parse, Tree]]) -> None:
        if batch:
            self.batch_size.observe(len(batch))
        for parse, _ in batch:
            self.parses.labels(parse.intent).inc()
            self.fallbacks.labels(parse.intent).inc(parse.fallback)


class Monitor:
    """Logs and counts each request. A route adds to its line through `request.state.logged`.

    A line is JSON, so that no text can forge another. It leaves out the query and any unknown
    path, which may hold the token.
    """

    def __init__(self, app: ASGIApp, metrics: Metrics, routes: Sequence[str]) -> None:
        self.app, self.metrics, self.routes = app, metrics, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, status = time.perf_counter(), 500
        logged: dict[str, object] = {}
        scope.setdefault("state", {})["logged"] = logged

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting_status)
        finally:
            seconds, path = time.perf_counter() - began, scope["path"]
            route = path if path in self.routes else "other"
            self.metrics.requests.labels(route, status).inc()
            self.metrics.seconds.labels(route).observe(seconds)
            line = {
                "time": datetime.datetime.now().astimezone().isoformat(timespec="milliseconds"),
                "method": scope["method"],
                "route": route,
                "status": status,
                "ms": round(1000 * seconds, 1),
            }
            logger.info(json.dumps(line | logged))
