"""Parses the messages of concurrent requests together, on one thread."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

Message = TypeVar("Message")
Answer = TypeVar("Answer")


class QueueFullError(Exception):
    pass


class _Request(NamedTuple):
    messages: Sequence[object]
    answers: asyncio.Future


class Batcher(Generic[Message, Answer]):
    """A request never waits for others to come. Those that came during a batch form the next."""

    def __init__(
        self, work: Callable[[Sequence[Message]], list[Answer]], batch_size: int, queue_size: int
    ) -> None:
        self._work, self._batch_size, self._queue_size = work, batch_size, queue_size
        self._waiting: deque[_Request] = deque()
        self._count = 0  # of the waiting messages
        self._thread = ThreadPoolExecutor(1)
        self._task: asyncio.Task | None = None

    async def submit(self, messages: Sequence[Message]) -> list[Answer]:
        if self._count + len(messages) > self._queue_size:
            raise QueueFullError
        request = _Request(messages, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._count += len(messages)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return await request.answers

    async def _drain(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft()]
            size = len(batch[0].messages)
            while self._waiting and size + len(self._waiting[0].messages) <= self._batch_size:
                batch.append(self._waiting.popleft())
                size += len(batch[-1].messages)
            self._count -= size
            await self._answer([request for request in batch if not request.answers.done()])

    async def _answer(self, batch: list[_Request]) -> None:
        """If a batch fails, each request is tried alone, so that one cannot harm the others."""
        messages = [message for request in batch for message in request.messages]
        try:
            loop = asyncio.get_running_loop()
            answers = iter(await loop.run_in_executor(self._thread, self._work, messages))  # type: ignore[arg-type]
        except Exception as error:
            for request in batch:
                if len(batch) > 1:
                    await self._answer([request])
                elif not request.answers.done():
                    request.answers.set_exception(error)
            return
        for request in batch:
            own = [next(answers) for _ in request.messages]
            if not request.answers.done():
                request.answers.set_result(own)
