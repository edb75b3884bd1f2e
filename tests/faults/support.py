"""Models that misbehave, and ways to find and hurt the processes that a test has started."""

import sys
from pathlib import Path

import psutil

from tests.support import is_gone, wait_until

LITE = Path(__file__).parents[1] / "fixtures" / "tf215-tflite-float" / "model.tflite"


def tensorflow_workers(pid):
    """Those below a process that have loaded TensorFlow."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            if any("libtensorflow" in region.path for region in child.memory_maps()):
                found.append(child)
        except psutil.NoSuchProcess:
            pass
    return found


def kill_with_descendants(pid):
    """Stopped first, so that none of them has a moment to clean up or to start another."""
    family = [psutil.Process(pid)]
    for member in family:
        try:
            member.suspend()
            family += member.children()
        except psutil.NoSuchProcess:
            pass
    for member in reversed(family):
        if not is_gone(member.pid):
            member.kill()
    wait_until(lambda: all(is_gone(member.pid) for member in family))


def wait_until_busy(process):
    """Returns when it has computed for a moment."""
    before = process.cpu_times().user
    wait_until(lambda: process.cpu_times().user > before + 0.1)


def _save(folder):
    import tensorflow as tf

    from tests.zoo import save_functions

    def count(x):
        """To a limit that text sets, which probes leave at nothing."""
        limit = tf.reduce_sum(tf.cast(tf.strings.regex_full_match(x, "!"), tf.int32)) * 10_000
        return tf.while_loop(lambda i: i < limit, lambda i: [i + 1], [0])[0]

    def checked(x):
        leak = 'bad row in /srv/private/vocab.txt\n  File "/home/ann/train.py", line 3'
        with tf.control_dependencies([tf.Assert(tf.reduce_all(x != "bad"), [leak])]):
            return tf.identity(x)

    text = tf.TensorSpec([None], tf.string)
    save_functions(folder / "slow", tf.Module(), count=(count, text), checked=(checked, text))


if __name__ == "__main__":
    _save(Path(sys.argv[1]))
