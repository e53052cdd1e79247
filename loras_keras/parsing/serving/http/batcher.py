"""Parses the messages of concurrent requests together, on one thread, and takes them in turns."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

Message = TypeVar("Message")
Answer = TypeVar("Answer")


class QueueFullError(Exception):
    pass


class Limits(NamedTuple):
    """`padded` limits a batch's messages times the size of its longest, and so its time."""

    batch: int
    padded: int
    waiting: int


@dataclass(eq=False)
class _Request(Generic[Message, Answer]):
    messages: Sequence[Message]
    left: list[tuple[int, int]]  # the size and index of each waiting message, the shortest last
    future: asyncio.Future[list[Answer]]
    answers: dict[int, Answer] = field(default_factory=dict)


class Batcher(Generic[Message, Answer]):
    """A request never waits for others to come. Those that came during a batch form the next.

    A request that does not fit into one batch goes to the end of the queue after each.
    """

    def __init__(
        self,
        work: Callable[[Sequence[Message]], list[Answer]],
        size_of: Callable[[Message], int],
        limits: Limits,
    ) -> None:
        self._work, self._size_of, self._limits = work, size_of, limits
        self._queue: deque[_Request[Message, Answer]] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._task: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        return sum(len(request.left) for request in self._queue if not request.future.done())

    def submit(self, messages: Sequence[Message]) -> asyncio.Future[list[Answer]]:
        """Queues at least one message. Cancelling the future drops those that still wait.

        For a single message each request counts as one, so that a few large ones cannot bar it.
        """
        requests = sum(not request.future.done() for request in self._queue)
        if (self.waiting if messages[1:] else requests) + len(messages) > self._limits.waiting:
            raise QueueFullError
        left = sorted(((self._size_of(x), i) for i, x in enumerate(messages)), reverse=True)
        future = asyncio.get_running_loop().create_future()
        self._queue.append(_Request(messages, left, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while batch := self._next_batch():
            await self._answer(batch)
            if self._queue and self._queue[0] in batch:
                self._queue.rotate(-1)

    def _next_batch(self) -> dict[_Request[Message, Answer], list[int]]:
        batch: dict[_Request[Message, Answer], list[int]] = {}
        count = longest = 0
        while self._queue:
            request = self._queue[0]
            if request.future.done() or not request.left:
                self._queue.popleft()
                continue
            count, longest = count + 1, max(longest, request.left[-1][0])
            if batch and (count > self._limits.batch or count * longest > self._limits.padded):
                break
            batch.setdefault(request, []).append(request.left.pop()[1])
        return batch

    async def _answer(self, batch: dict[_Request[Message, Answer], list[int]]) -> None:
        """If a batch fails, each request is tried alone, so that one cannot harm the others."""
        messages = [request.messages[i] for request, indices in batch.items() for i in indices]
        try:
            loop = asyncio.get_running_loop()
            answers = iter(await loop.run_in_executor(self._thread, self._work, messages))
        except Exception as error:
            for request, indices in batch.items():
                if request.future.done():
                    continue
                if len(batch) > 1:
                    await self._answer({request: indices})
                else:
                    request.future.set_exception(error)
            return
        for request, indices in batch.items():
            request.answers |= {i: next(answers) for i in indices}
            if not (request.left or request.future.done()):
                request.future.set_result([request.answers[i] for i in sorted(request.answers)])
