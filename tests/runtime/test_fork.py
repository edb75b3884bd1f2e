import pytest

from tests.support import ENGINES, run_script

FORK_WHILE_PREDICTING = """
    import os, sys, threading, warnings
    import numpy as np, hornbill

    warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, on forking with threads
    model = hornbill.load(sys.argv[1], engine=sys.argv[2])
    recorded = dict(np.load(sys.argv[3]))
    wrong, stop = [], threading.Event()

    def right():
        return np.allclose(model.predict(recorded["x"]), recorded["y"], atol=1e-5)

    def keep_predicting():
        while not stop.is_set():
            if not right():
                wrong.append(1)

    threads = [threading.Thread(target=keep_predicting, daemon=True) for _ in range(3)]
    for thread in threads:
        thread.start()
    statuses = set()
    for number in range(int(sys.argv[4])):
        if not (pid := os.fork()):
            sys.exit(0 if number % 3 == 0 or right() else 1)  # some children never predict
        statuses.add(os.waitpid(pid, 0)[1])
    stop.set()
    for thread in threads:
        thread.join()
    print(statuses, wrong)
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_children_forked_while_threads_predict_answer_and_exit(zoo, engine):
    arguments = zoo / "lstm.h5", engine, zoo / "lstm.npz", 9
    assert run_script(FORK_WHILE_PREDICTING, *arguments) == "{0} []"
