import asyncio
import random

from loras_keras.parsing.serving.http.batcher import Batcher, Limits, QueueFullError


def batcher_of(work, batches, batch=3, padded=100, waiting=1000):
    """A message is a number, which is also its size."""

    def noting(numbers):
        batches.append(numbers)
        return [work(number) for number in numbers]

    return Batcher(noting, abs, Limits(batch, padded, waiting))


def test_requests_are_joined_and_a_failure_harms_only_its_own():
    async def together():
        batcher = batcher_of(lambda number: 6 // number, batches)
        futures = [batcher.submit([n]) for n in (1, 0, 2, 3)]
        return await asyncio.gather(*futures, return_exceptions=True)

    batches = []
    first, failed, second, third = asyncio.run(together())
    assert (first, second, third, batches[0]) == ([6], [3], [2], [1, 0, 2])
    assert isinstance(failed, ZeroDivisionError)


def test_a_message_waits_for_one_slice_of_a_large_request():
    async def together():
        batcher = batcher_of(str, batches)
        large = batcher.submit([50, 40, 500, 50, 40])
        await asyncio.sleep(0)
        return await asyncio.gather(large, batcher.submit([1]))

    batches = []
    assert asyncio.run(together()) == [["50", "40", "500", "50", "40"], ["1"]]
    assert batches == [[40, 40], [1, 50], [50], [500]]


def test_large_requests_fill_the_queue_only_for_one_another_and_only_while_wanted():
    async def together():
        batcher, outcomes = batcher_of(str, batches, waiting=4), []
        large = batcher.submit([1] * 4)
        for messages in [2, 2], [3], [4], [5], [6]:
            try:
                outcomes.append(batcher.submit(messages))
            except QueueFullError:
                outcomes.append(None)
        assert [future is None for future in outcomes] == [True, False, False, False, True]
        for future in large, *outcomes[1:3]:
            future.cancel()
        return await batcher.submit([7, 7])

    batches = []
    assert asyncio.run(together()) == ["7", "7"]
    assert batches == [[5, 7, 7]]


def test_every_request_that_stays_gets_its_own_answers():
    async def client(batcher, generator):
        for _ in range(20):
            numbers = generator.choices(range(60), k=generator.choice([1, 1, 2, 30]))
            future = batcher.submit(numbers)
            if generator.random() < 0.2:
                await asyncio.sleep(0)
                future.cancel()
            else:
                assert await future == list(map(str, numbers))

    async def together():
        batcher = batcher_of(str, batches, batch=8)
        await asyncio.gather(*(client(batcher, random.Random(seed)) for seed in range(8)))
        return batcher.waiting

    batches = []
    assert asyncio.run(together()) == 0
    assert all(len(batch) <= 8 and len(batch) * max(batch) <= 100 for batch in batches)
