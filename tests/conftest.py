"""One cache for the whole run, so that each model pays for its first load once."""

import os
import shutil
import tempfile

from hornbill import telemetry

telemetry.switch_off()
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # xdist's workers inherit these
        scratch = os.environ["HORNBILL_TEST_SCRATCH"] = tempfile.mkdtemp(prefix="hornbill-tests-")
        os.environ["HORNBILL_CACHE"] = os.path.join(scratch, "cache")  # noqa: PTH118
        config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
