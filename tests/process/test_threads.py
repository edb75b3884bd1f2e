"""Work that only computes takes turns at a pool's cores. Work that waits does not."""

import threading

from hornbill.process import threads
from hornbill.process.threads import Threads, computing
from tests.support import wait_until


def test_computing_keeps_to_the_cores_while_other_work_has_every_thread(monkeypatch):
    monkeypatch.setattr(threads, "_PATIENCE_SECONDS", 60)
    pool, all_started, go, inside = Threads(6, cores=2), threading.Barrier(6), threading.Event(), []

    def work(number):
        all_started.wait(60)  # as slow hooks would
        with computing():
            inside.append(number)
            go.wait(60)
            together = len(inside)
            inside.remove(number)
        return together

    jobs = [pool.submit(work, number) for number in range(6)]
    wait_until(lambda: len(inside) >= 2 and all(turn.locked() for turn in pool._turns._last))
    go.set()
    assert max(job.result(60) for job in jobs) == 2


def test_a_turn_that_does_not_end_is_passed():
    pool, begun, passed = Threads(2, cores=1), threading.Event(), threading.Event()

    def huge():
        with computing():
            begun.set()
            return passed.wait(60)

    def small():
        begun.wait(60)
        with computing():
            passed.set()

    first, _ = pool.submit(huge), pool.submit(small)
    assert first.result(90)
