import asyncio
import random

from loras_keras.parsing.serving.http.batcher import Batcher, Limits, QueueFullError


def batcher_of(work, batches, batch=3, cost=100, waiting=1000):
    """A message is a number, which is also its cost."""

    def noting(numbers):
        batches.append(numbers)
        return [work(number) for number in numbers]

    return Batcher(noting, abs, Limits(batch, cost, waiting))


def test_requests_are_joined_and_the_queue_outlives_a_failure():
    async def together():
        batcher = batcher_of(lambda number: 6 // number, batches, batch=2)
        futures = [batcher.submit([n]) for n in (0, 1, 2, 3)]
        return await asyncio.gather(*futures, return_exceptions=True)

    batches = []
    failed, _, *others = asyncio.run(together())
    assert (type(failed), others, batches) == (ZeroDivisionError, [[3], [2]], [[0, 1], [2, 3]])


def test_a_cheap_item_waits_for_one_slice_however_many_large_requests_there_are():
    async def together():
        batcher = batcher_of(str, batches)
        large = [batcher.submit([500, 90]) for _ in range(3)]
        await asyncio.sleep(0)
        return await asyncio.gather(*large, batcher.submit([1]))

    batches = []
    assert asyncio.run(together()) == [["500", "90"]] * 3 + [["1"]]
    assert batches.index([1]) == 1


def test_a_stream_of_cheap_items_does_not_starve_a_costly_one():
    async def together():
        batcher = batcher_of(str, batches, batch=1)
        batcher.submit([10, 10])
        costly = batcher.submit([50])

        async def client():
            for _ in range(30):
                await batcher.submit([10])

        await asyncio.gather(costly, client(), client())

    batches = []
    asyncio.run(together())
    assert 2 < batches.index([50]) < 20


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
