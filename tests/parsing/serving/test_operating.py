"""Reloads, hang-ups, stopping, the log and the metrics, with a model that a test can hold up."""

import asyncio
import json
import logging
import shutil
import threading
import weakref

import pytest
from prometheus_client.parser import text_string_to_metric_families

from loras_keras.parsing import storage
from loras_keras.parsing.parser import Parser
from loras_keras.parsing.serving.http.app import App, Options

TEXT = "water the greenhouse for ten minutes"


class Gate:
    """Lets the model work only while it is open, and notes the texts."""

    def __init__(self):
        self.is_open, self.is_reached, self.texts = threading.Event(), threading.Event(), []
        self.is_open.set()
        self.models = []

    def close(self):
        for each in self.is_open, self.is_reached, self.texts:
            each.clear()

    def reached(self):
        return asyncio.to_thread(self.is_reached.wait, 60)


@pytest.fixture
def gate(parser, monkeypatch):
    """Loading takes the shared parser's traced network, with the card of the folder."""
    gate, traced = Gate(), parser

    def guess(texts):
        if texts[0] != "hello":  # the warm-up
            gate.texts += texts
            gate.is_reached.set()
            gate.is_open.wait(60)
        if "card 1234" in texts:
            raise ValueError(texts)
        return traced.guess(texts)

    def load(folder):
        model = Parser.of(storage.read_card(folder), traced.engine, traced.scope)
        model.guess = guess
        gate.models.append(weakref.ref(model))
        return model

    monkeypatch.setattr(Parser, "load", load)
    yield gate
    gate.is_open.set()


@pytest.fixture
def folder(model_folder, tmp_path):
    shutil.copy(model_folder / storage.CARD, tmp_path)
    return tmp_path


def ask(app, route, body=None, hang_up=None):
    """Starts a request, whose result is the status and the reply."""
    method, path = route.split(" ")
    scope = {"type": "http", "method": method, "path": path, "query_string": b"", "headers": []}
    unread, sent = [{"type": "http.request", "body": json.dumps(body or {}).encode()}], []

    async def receive():
        if unread:
            return unread.pop()
        await (hang_up or asyncio.Event()).wait()
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    async def request():
        await app.asgi(scope, receive, send)
        text = sent[1]["body"].decode()
        return sent[0]["status"], text if path == "/metrics" else json.loads(text or "{}")

    return asyncio.create_task(request())


def test_a_reload_loses_no_request_and_a_bad_folder_changes_nothing(gate, folder):
    async def operate():
        app, card = App(folder, Options()), folder / storage.CARD
        _, before = await ask(app, "GET /status")
        gate.close()
        waiting = ask(app, "POST /model/parse/batch", {"texts": [TEXT] * 70})
        await gate.reached()
        card.write_text(card.read_text().replace('"threshold": null', '"threshold": 1.0'))
        reloads = [ask(app, "PUT /model", {"model_file": f"{folder}/"}) for _ in range(2)]
        assert [status for status, _ in await asyncio.gather(*reloads)] == [204, 409]
        _, after = await ask(app, "GET /status")
        assert (before["threshold"], after["threshold"]) == (None, 1.0)
        assert before["model_id"] != after["model_id"]
        assert (after["model_file"], after["num_active_training_jobs"]) == (str(folder), 0)
        gate.is_open.set()
        assert [reply["fallback"] for reply in (await waiting)[1]] == [False] * 70
        await asyncio.gather(*app._freeing)
        assert [model() is None for model in gate.models] == [True, False]

        assert (await ask(app, "PUT /model", {"model_file": str(folder.parent)}))[0] == 400
        card.write_text("{")
        status, reply = await ask(app, "PUT /model")
        assert (status, "damaged" in reply["message"]) == (400, True)
        assert await ask(app, "GET /status") == (200, after)
        assert (await ask(app, "POST /model/parse", {"text": TEXT}))[1]["fallback"]

    asyncio.run(operate())


def test_the_work_of_a_caller_that_hangs_up_is_dropped(gate, folder):
    async def operate():
        app, hang_up = App(folder, Options()), asyncio.Event()
        gate.close()
        gone = [
            ask(app, "POST /model/parse/batch", {"texts": ["a"] * 256}, hang_up) for _ in "1234"
        ]
        await gate.reached()
        assert (await ask(app, "POST /model/parse/batch", {"texts": ["b"] * 256}))[0] == 503
        hang_up.set()
        assert [status for status, _ in await asyncio.gather(*gone)] == [499] * 4
        gate.is_open.set()
        assert (await ask(app, "POST /model/parse/batch", {"texts": ["b"] * 70}))[0] == 200
        assert gate.texts == ["a"] * 64 + ["b"] * 70

    asyncio.run(operate())


@pytest.mark.usefixtures("gate")
def test_a_message_that_fails_harms_no_other_and_stays_out_of_the_log(folder, caplog):
    async def operate():
        app, secret = App(folder, Options()), "card 1234"
        _, replies = await ask(app, "POST /model/parse/batch", {"texts": [secret, TEXT]})
        assert [reply.get("error") for reply in replies] == ["the parser failed", None]
        assert (await ask(app, "POST /model/parse", {"text": secret}))[0] == 500

    asyncio.run(operate())
    assert ("ValueError" in caplog.text, "card 1234" in caplog.text) == (True, False)


def test_a_server_that_must_stop_answers_what_still_waits(gate, folder):
    async def operate():
        app = App(folder, Options())
        gate.close()
        waiting = ask(app, "POST /model/parse", {"text": TEXT})
        await gate.reached()
        app.give_up()
        status, reply = await waiting
        assert (status, reply["message"]) == (503, "the server is stopping; try again")

    asyncio.run(operate())


@pytest.mark.usefixtures("gate")
@pytest.mark.parametrize("log_text", [False, True])
def test_the_log_and_the_metrics(folder, caplog, log_text):
    texts = [TEXT, "who won\n\x1b[2J the cup", "/secret"]

    async def operate():
        app = App(folder, Options(log_text=log_text))
        replies = [(await ask(app, "POST /model/parse", {"text": text}))[1] for text in texts]
        await ask(app, "GET /no\nroute")
        return replies, (await ask(app, "GET /metrics"))[1]

    with caplog.at_level(logging.INFO, "loras_keras"):
        replies, page = asyncio.run(operate())
    lines = list(map(json.loads, caplog.messages))
    assert [line["status"] for line in lines] == [200, 200, 200, 404, 200]
    assert all(message.isprintable() for message in caplog.messages)
    assert [line.get("texts") for line in lines[:3]] == [[x] if log_text else None for x in texts]
    assert ("secret" in caplog.text, lines[0]["intent"]) == (log_text, "WATER")

    samples = [x for family in text_string_to_metric_families(page) for x in family.samples]

    def total(name, **labels):
        return sum(
            x.value for x in samples if x.name == name and labels.items() <= x.labels.items()
        )

    assert total("loras_requests_total", route="/model/parse", status="200") == 3
    assert total("loras_request_seconds_count", route="other") == 1
    assert total("loras_parses_total") == total("loras_batch_size_sum") == 2
    assert total("loras_fallbacks_total") == sum(reply["fallback"] for reply in replies)
    assert "secret" not in page
