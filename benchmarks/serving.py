"""`loras serve` beside `Parser.parse`, and under a long and rough load. Prints Markdown.

Usage: serving.py MODEL [REQUESTS]. The messages are SNIPS's test rows. The clients share the cores
with the server, so use idle ones.
"""

import asyncio
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import loras_keras as lk
from loras_keras.utils.tables import markdown_table

CLIENTS, ROUNDS, SINGLE_ROWS, STAGES, RELOADS_A_STAGE, BATCH = 32, 3, 200, 5, 2, 256
LONG_EVERY = 500  # one request in so many joins up to 25 messages, which passes the length limit
LORAS = str(Path(sys.executable).with_name("loras"))
BAD = [b'{"text": ', b'{"text": " "}', b'{"text": 7}', b"\xff", b"{}"]

Request = tuple[bytes, str | None]  # the body, and the text of its reply if it is a good one


class Server(NamedTuple):
    port: int
    pid: int

    def megabytes(self, field: str = "VmRSS") -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 // 10**6


@contextmanager
def running(model: str | Path, engine: str = "") -> Iterator[Server]:
    command = ["env", "-u", "TF_ENABLE_ONEDNN_OPTS", f"LORAS_ENGINE={engine}", LORAS, "serve"]
    with subprocess.Popen(
        [*command, str(model), "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            line = next(line for line in server.stderr or () if line.startswith("Serving"))
            threading.Thread(target=deque, args=(server.stderr, 0), daemon=True).start()  # the log
            yield Server(int(line.rpartition(":")[2]), server.pid)
        finally:
            server.terminate()


async def client(port: int, requests: Iterator[Request], outcomes: Counter[str]) -> list[float]:
    """Sends one request after another on one connection, and returns their times."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    seconds = []
    for body, text in requests:
        began, head = time.perf_counter(), b"POST /model/parse HTTP/1.1\r\nHost: localhost\r\n"
        writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        head = await reader.readuntil(b"\r\n\r\n")
        length = int(re.findall(rb"content-length: (\d+)", head)[0])
        reply, status = json.loads(await reader.readexactly(length)), int(head.split()[1])
        seconds.append(time.perf_counter() - began)
        is_right = (status, reply.get("text")) == (200 if text else 400, text)
        outcomes["wrong" if not is_right else "answered" if text else "refused"] += 1
    writer.close()
    return seconds


def load(
    port: int, requests: Iterator[Request], clients: int, outcomes: Counter[str]
) -> list[float]:
    async def together() -> list[list[float]]:
        return await asyncio.gather(*(client(port, requests, outcomes) for _ in range(clients)))

    return list(itertools.chain(*asyncio.run(together())))


def good(text: str) -> Request:
    return json.dumps({"text": text}).encode(), text


def timed(function: object, *arguments: object) -> float:
    began = time.perf_counter()
    function(*arguments)  # type: ignore[operator]
    return time.perf_counter() - began


def speed(port: int, parser: lk.Parser, texts: list[str]) -> None:
    rounds, few = [], texts[:SINGLE_ROWS]
    for _ in range(1 + ROUNDS):
        direct = statistics.median(timed(parser.parse, [text]) for text in few)
        served = statistics.median(load(port, map(good, few), 1, Counter()))
        batch = timed(parser.parse, texts)
        busy = timed(load, port, map(good, texts), CLIENTS, Counter())
        rounds.append((1e3 * direct, 1e3 * served, len(texts) / batch, len(texts) / busy))
    direct, served, batch, busy = map(statistics.median, zip(*rounds[1:], strict=True))
    rows = [
        [
            "One client: median milliseconds",
            f"{direct:.1f}",
            f"{served:.1f}",
            f"{served / direct:.2f}",
        ],
        [
            f"{CLIENTS} clients: messages a second",
            f"{batch:.0f}",
            f"{busy:.0f}",
            f"{busy / batch:.2f}",
        ],
    ]
    print(
        markdown_table(["", "`Parser.parse`", "`loras serve`", "Ratio"], rows),
        end="\n\n",
        flush=True,
    )


def disturb(port: int, texts: list[str]) -> Counter[str]:
    """Hangs up on a large batch, and then reloads the model while another batch is waiting."""
    outcomes = Counter[str]()
    for _ in range(RELOADS_A_STAGE):
        with (
            closing(HTTPConnection("127.0.0.1", port)) as caller,
            closing(HTTPConnection("127.0.0.1", port)) as operator,
        ):
            caller.request("POST", "/model/parse/batch", json.dumps({"texts": texts}))
            time.sleep(0.2)
            caller.close()
            caller.request("POST", "/model/parse/batch", json.dumps({"texts": texts}))
            operator.request("PUT", "/model")
            is_right = [reply["text"] for reply in json.load(caller.getresponse())] == texts
            outcomes["answered" if is_right else "wrong"] += 1
            outcomes["reloads" if operator.getresponse().status == 204 else "wrong"] += 1
    return outcomes


def endurance(server: Server, texts: list[str], count: int) -> None:
    """Each good text is different, so a reply shows whose it is. Every tenth request is bad."""

    def request(n: int) -> Request:
        if n % 10 == 0:
            return BAD[n // 10 % len(BAD)], None
        joined = 2 + n // LONG_EVERY % 24 if n % LONG_EVERY == 1 else 1
        return good(" ".join([str(n), *(texts[(n + i) % len(texts)] for i in range(joined))]))

    requests, rows, outcomes = map(request, range(count)), [], Counter[str]()
    for stage in range(STAGES):
        with ThreadPoolExecutor(1) as pool:
            others = pool.submit(disturb, server.port, [f"{t} {stage}" for t in texts[:BATCH]])
            load(server.port, itertools.islice(requests, count // STAGES), CLIENTS, outcomes)
        outcomes += others.result()
        counts = (outcomes[key] for key in ("answered", "refused", "reloads", "wrong"))
        rows.append([f"{number:,}" for number in (*counts, server.megabytes())])
    print(markdown_table(["Answered", "Refused as bad", "Reloads", "Wrong reply", "MB"], rows))


def main(model: str, requests: str = "100000") -> None:
    texts = [row.utterance for row in lk.data.read("snips", "test")]
    with running(model) as server:
        speed(server.port, lk.Parser.load(model), texts)
        endurance(server, texts, int(requests))


if __name__ == "__main__":
    main(*sys.argv[1:])
