import gc
import logging
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Each core has a test process already, and these libraries' idle threads spin. They must not be imported yet.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
# Or each Python that a test starts compiles graphrt's sources again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Seeded, and with no deadline because a first example may compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.register_profile("half", settings.get_profile("seeded"), max_examples=60)
settings.register_profile("third", settings.get_profile("seeded"), max_examples=40)
settings.register_profile("short", settings.get_profile("seeded"), max_examples=12)
settings.load_profile("seeded" if os.environ.get("GRAPHRT_FULL_TESTS") else "third")

# With Python's 700, collections take a tenth of the time that planning does.
GC_THRESHOLD = 50_000
gc.set_threshold(GC_THRESHOLD)


def pytest_collection_finish():
    gc.freeze()  # The modules and the tests stay, so no collection need look at them.


def pytest_runtest_setup():
    # The command line, which tests call in this process, sets its own.
    gc.set_threshold(GC_THRESHOLD)
    logging.getLogger("graphrt").setLevel(logging.NOTSET)


# These files have a few long tests each. If one came last, the other workers would wait for it.
FIRST = "test_kit.py", "test_onnx_nodes.py"


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in FIRST)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """An idle worker takes over tests from a busy one. Not in `addopts`, which would fail without xdist."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log) if config.getvalue("dist") == "load" else None
