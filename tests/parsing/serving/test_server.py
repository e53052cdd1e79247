"""`loras serve`, started as a user starts it, on a free port of the loopback address."""

import dataclasses
import http.client
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.parse import Parse, Slot
from loras_keras.parsing.serving.http.replies import reply_of, reply_without_model
from loras_keras.parsing.serving.http.service import Message, Service
from tests.browser import chromium
from tests.helpers import start

TEXT = "water the greenhouse for ten minutes"


@pytest.fixture(scope="module")
def server(model_folder):
    with start("loras", "serve", model_folder, "--port", 0, env={"LORAS_TOKEN": "key"}) as process:
        line = next(line for line in process.stdout if line.startswith("Serving"))
        assert "http://127.0.0.1:" in line
        process.port = int(line.rpartition(":")[2])
        with ThreadPoolExecutor(1) as pool:
            process.log = pool.submit(list, process.stdout)
            yield process
            process.kill()


def ask(server, body=None, path="/model/parse?token=key", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    return response.status, json.load(response)


def test_the_reply_has_rasas_fields_and_the_parsers_answer(server, parser):
    status, reply = ask(server, {"text": TEXT, "message_id": "b2831e73"})
    assert (status, reply["text"], reply["tree"]) == (200, TEXT, parser.parse([TEXT])[0].tree)
    assert reply["intent"] == reply["intent_ranking"][0]
    assert reply["intent"].keys() == {"name", "confidence"}
    wanted = {"entity": "DURATION", "start": 25, "end": 36, "value": "ten minutes"}
    assert (wanted | {"resolved": {"seconds": 600}}).items() <= reply["entities"][1].items()
    assert ask(server, {"text": '/WATER{"PLACE": "x"}'})[1]["entities"][0]["value"] == "x"
    assert ask(server, {"text": "/restart"})[1]["intent"] == {"name": "restart", "confidence": 1.0}
    assert ask(server, {"text": "/usr/bin"})[1]["tree"]


def test_bad_requests_among_good_ones_harm_none(server):
    bad = [
        b"{",
        b"\xff",
        b"[" * 5000,
        b"[]",
        {"text": " "},
        {"text": "\ud83d"},
        {"text": "half an emoji " * 9 + "\ud83d"},
        {"text": "a", "now": 1},
    ]
    bodies = [body for n in range(40) for body in ({"text": f"water bed {n}"}, bad[n % len(bad)])]
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda body: ask(server, body), bodies))
    assert [reply["text"] for _, reply in results[::2]] == [body["text"] for body in bodies[::2]]
    assert {(status, reply["status"]) for status, reply in results[1::2]} == {(400, "failure")}
    assert ask(server, b"", **{"Content-Length": str(2**21)})[0] == 413


@pytest.mark.parametrize("rest", [" please" * 300, " " + "x" * 999, " 東京" * 30_000], ids=len)
def test_a_message_over_any_limit_is_cut_and_says_so(server, rest):
    status, reply = ask(server, {"text": TEXT + rest})
    assert (status, reply["text"], reply["truncated"]) == (200, TEXT + rest, True)
    assert len(TEXT) <= reply["truncated_at"] < len(TEXT + rest)
    same = ask(server, {"text": reply["text"][: reply["truncated_at"]]})[1]
    assert (same["tree"], same["truncated"]) == (reply["tree"], False)


def test_batches_health_and_the_token(server):
    path, bearer = "/model/parse/batch", {"Authorization": "Bearer key"}
    good, blank = ask(server, {"texts": [TEXT, ""]}, path, **bearer)[1]
    assert (good["intent"]["name"], blank["error"]) == ("WATER", "the utterance is blank")
    assert ask(server, {"texts": ["a"] * 257}, path, **bearer)[0] == 413
    assert ask(server, {"text": TEXT}, "/model/parse?token=other")[0] == 401
    in_body = [
        ask(server, {"text": TEXT, "token": x}, "/model/parse")[0] for x in ("key", "\ud83d", 1)
    ]
    assert [*in_body, ask(server, b"{", "/model/parse")[0]] == [200, 401, 401, 401]
    paths = "/health", "/version", "/status", "/metrics"
    assert [ask(server, path=path)[0] for path in paths] == [200, 200, 401, 401]


def test_the_page_parses_a_message_and_shows_it_as_text(server):
    with chromium() as browser:
        browser.get(f"http://127.0.0.1:{server.port}/?token=key")
        browser.find_element(By.ID, "text").send_keys(TEXT + " <img src=x>\n")
        body = browser.find_element(By.TAG_NAME, "body")
        WebDriverWait(browser, 30).until(lambda _: "WATER" in body.text)
        assert not browser.find_elements(By.TAG_NAME, "img")


def test_the_page_draws_marks_inside_marks(server):
    spans = [("task", 2, 19), ("b", 12, 15), ("c", 12, 15), ("order", 20, 27), ("size", 20, 23)]
    reply = {
        "text": "🙂 to pay [x <i> pay big pie",
        "tree": r"[IN:go [SL:task to [IN:<u>\ a pay \[x [SL:b#also=c <i> ] ] pay ] "
        "[SL:order#role=r [IN:order [SL:size big ] pie ] ] ]",
        "entities": [{"entity": name, "start": start, "end": end} for name, start, end in spans],
        "intent": {"name": "go"},
        "intent_ranking": [],
    }
    with chromium() as browser:
        browser.get(f"http://127.0.0.1:{server.port}/")
        browser.execute_script("show(arguments[0])", reply)
        marks = [
            [mark.get_attribute(key) for key in ("class", "data-name", "textContent")]
            for mark in browser.find_elements(By.TAG_NAME, "mark")
        ]
        assert browser.find_element(By.ID, "marked").get_attribute("textContent") == reply["text"]
        assert not browser.find_elements(By.CSS_SELECTOR, "i, u")
    assert marks == [
        ["slot", "task", "to pay [x <i> pay"],
        ["intent", "<u> a", "pay [x <i>"],
        ["slot", "b#also=c", "<i>"],
        ["slot", "order#role=r", "big pie"],
        ["slot", "size", "big"],
    ]


def test_sigterm_lets_an_open_request_finish(server):
    """The last test of this server."""
    body = json.dumps({"text": TEXT}).encode()
    head = "POST /model/parse?token=key HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n"
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        assert b"100 Continue" in connection.recv(100)
        server.send_signal(signal.SIGTERM)
        connection.sendall(body)
        assert b'"WATER"' in connection.makefile("rb").read()
    assert server.wait(60) == 0
    log = server.log.result()
    assert 200 in {line["status"] for line in map(json.loads, log)}
    assert not any("greenhouse" in line or "key" in line for line in log)


@pytest.mark.parametrize(
    ("text", "name", "confidence", "values"),
    [
        ('/book {"city":"Bern"}', "book", 1, ["Bern"]),
        (" /greet ", "greet", 1, []),
        ("/greet@0.8", "greet", 0.8, []),
        ('/book@.5{"city": ["Bern", 7]} please', "book", 0.5, ["Bern", 7]),
        ("/book{city: Bern}", "book", 1, []),
        ('/book{"city": 1e999}', "book", 1, []),
        ("/book{", "book", 1, []),
        ("/book@7", "book", 1, []),
    ],
)
def test_a_button_is_read_as_rasa_reads_it(parser, text, name, confidence, values):
    reply = reply_without_model(text, parser.card)
    assert reply["intent"] == {"name": name, "confidence": confidence}
    assert [entity["value"] for entity in reply["entities"]] == values
    assert all(json.loads(text[e["start"] : e["end"]]) for e in reply["entities"])


@pytest.mark.parametrize("values", [{"k": [0] * 257}, {"k" * 201: 0}])
def test_a_button_cannot_ask_for_a_huge_reply(parser, values):
    assert "up to" in reply_without_model("/a" + json.dumps(values), parser.card)["error"]


def test_today_is_that_of_the_models_time_zone(model_folder):
    days, text = [], "water the greenhouse tomorrow"
    service = Service(model_folder)
    for zone in "Etc/GMT+12", "Pacific/Kiritimati":  # 26 hours apart
        lexicon = Lexicon(kinds={"DATE": "date"}, timezone=zone)
        service.model.card = service.model.card.model_copy(update={"lexicon": lexicon})
        (reply,) = service._reply([Message(text, None)])
        days.append(
            (reply["entities"][-1]["resolved"], service.model.parse([text])[0].slots[-1].resolved)
        )
    assert all(west < east for west, east in zip(*days, strict=True))


def test_retrieval_intents_synonyms_roles_and_fallbacks_take_rasas_form(parser):
    lexicon = Lexicon(retrieval_intents=["faq/a", "faq/b"], synonyms={"": {"nyc": "New York"}})
    card = parser.card.model_copy(update={"lexicon": lexicon})
    slots, intents = [Slot("city", "NYC", 0, 3, role="to")], [("faq/a", 0.5), ("faq/b", 0.25)]
    parse = Parse("NYC", "", "faq/a", slots, 0.5, 0.0, None, intents)
    reply = reply_of(parse, card)
    assert reply["intent"] == {"name": "faq", "confidence": 0.75}
    assert reply["response_selector"]["faq"]["response"]["intent_response_key"] == "faq/a"
    assert {"value": "New York", "role": "to"}.items() <= reply["entities"][0].items()
    assert (
        reply_of(dataclasses.replace(parse, fallback=True), card)["intent"]["name"]
        == "nlu_fallback"
    )


@pytest.mark.parametrize("own", ["out_of_scope", "nlu_fallback", "out_of_scope/weather"])
def test_the_teams_own_intent_for_other_messages_keeps_its_name(parser, own):
    card = parser.card.model_copy(update={"threshold": 0.7})
    intents = [(own, 0.75), ("greet", 0.25)]
    parse = Parse("who won", "", own, [], 0.1, 0.0, None, intents, fallback=True, in_scope=0.25)
    ranking = [{"name": own, "confidence": 0.75}, {"name": "greet", "confidence": 0.0625}]
    assert reply_of(parse, card)["intent_ranking"] == ranking
    ranking = reply_of(dataclasses.replace(parse, intent="greet"), card)["intent_ranking"]
    assert [intent["name"] for intent in ranking] == list(
        dict.fromkeys(["nlu_fallback", own, "greet"])
    )
