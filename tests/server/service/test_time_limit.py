import asyncio

import pytest
from hornbill.server.service.time_limit import TimeLimit

from hornbill.server.service.status import Refusal


async def hang(limit):
    with limit:
        await asyncio.Event().wait()


def test_each_task_that_hangs_is_refused_after_its_own_time_and_no_other_is():
    async def refused_after(limit, delay):
        await asyncio.sleep(delay)
        started = asyncio.get_running_loop().time()
        with pytest.raises(Refusal):
            await hang(limit)
        assert not asyncio.current_task().cancelling()
        return asyncio.get_running_loop().time() - started

    async def main():
        limit = TimeLimit(asyncio.get_running_loop(), 0.05, "--flag")
        with limit:
            pass
        for _ in range(2):  # the timer stops when none is left, and must start again
            waits = await asyncio.gather(*(refused_after(limit, n / 50) for n in range(4)))
            assert min(waits) >= 0.05

    asyncio.run(main())


def test_a_cancellation_from_outside_stays_one():
    async def main():
        task = asyncio.create_task(hang(TimeLimit(asyncio.get_running_loop(), 60, "--flag")))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(main())
