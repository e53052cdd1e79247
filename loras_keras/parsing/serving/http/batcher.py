"""Parses the messages of concurrent requests together, on one thread, and shares it out fairly."""

import asyncio
import heapq
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class QueueFullError(Exception):
    pass


class Limits(NamedTuple):
    """A batch is padded, so its `cost` is its number of items times that of the costliest."""

    batch: int
    cost: int
    waiting: int


@dataclass
class _Request(Generic[Item, Answer]):
    items: Sequence[Item]
    left: list[tuple[int, int]]  # the cost and the index of each waiting item, the cheapest last
    future: asyncio.Future[list[Answer]]
    answers: dict[int, Answer] = field(default_factory=dict)


class Batcher(Generic[Item, Answer]):
    """A request never waits for others to come. Those that came during a batch form the next.

    This is fair queueing. The clock shows the work that each waiting request would have had in
    equal shares, and an item is due when that would have finished it. So a cheap one passes the
    large requests, and these still go on.
    """

    def __init__(
        self,
        work: Callable[[Sequence[Item]], list[Answer]],
        cost_of: Callable[[Item], int],
        limits: Limits,
    ) -> None:
        self._work, self._cost_of, self._limits = work, cost_of, limits
        self._queue: list[tuple[float, int, _Request[Item, Answer]]] = []  # a heap, by due time
        self._clock, self._numbers = 0.0, itertools.count()
        self._thread = ThreadPoolExecutor(1)
        self._task: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        return sum(len(request.left) for *_, request in self._queue if not request.future.done())

    def submit(self, items: Sequence[Item]) -> asyncio.Future[list[Answer]]:
        """Queues at least one item. Cancelling the future drops those that still wait."""
        self._queue = [entry for entry in self._queue if not entry[-1].future.done()]
        heapq.heapify(self._queue)
        if len(self._queue) >= self._limits.waiting:
            raise QueueFullError(f"{self._limits.waiting:,} requests are waiting")
        if len(items) > 1 and self.waiting + len(items) > self._limits.waiting:
            raise QueueFullError(f"more than {self._limits.waiting:,} messages would be waiting")
        left = sorted(((self._cost_of(x), i) for i, x in enumerate(items)), reverse=True)
        future = asyncio.get_running_loop().create_future()
        self._schedule(_Request(items, left, future), self._clock)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return future

    async def drained(self) -> None:
        if self._task:
            await self._task

    def _schedule(self, request: _Request[Item, Answer], start: float) -> None:
        cost, _ = request.left[-1]
        heapq.heappush(self._queue, (start + cost, next(self._numbers), request))

    async def _drain(self) -> None:
        while batch := self._next_batch():
            items = [request.items[index] for request, index in batch]
            work = asyncio.get_running_loop().run_in_executor(self._thread, self._work, items)
            await asyncio.wait([work])
            for place, (request, index) in enumerate(batch):
                if request.future.done():
                    continue
                if error := work.exception():
                    request.future.set_exception(error)
                    continue
                request.answers[index] = work.result()[place]
                if len(request.answers) == len(request.items):
                    request.future.set_result([x for _, x in sorted(request.answers.items())])

    def _next_batch(self) -> list[tuple[_Request[Item, Answer], int]]:
        batch: list[tuple[_Request[Item, Answer], int]] = []
        highest = 0
        while self._queue and len(batch) < self._limits.batch:
            due, _, request = self._queue[0]
            if request.future.done():
                heapq.heappop(self._queue)
                continue
            cost, index = request.left[-1]
            highest = max(highest, cost)
            if batch and (len(batch) + 1) * highest > self._limits.cost:
                break
            self._clock += cost / len(self._queue)
            heapq.heappop(self._queue)
            request.left.pop()
            batch.append((request, index))
            if request.left:
                self._schedule(request, due)
        return batch
