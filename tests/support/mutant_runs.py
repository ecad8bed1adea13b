"""A pytest plugin that shortens the run of each mutant. Only `make mutants` loads it.

Tests wait up to a minute for what they assert, and many mutants make that never happen. So a test gets little more than
its usual time here. A busy machine can exceed that too, so the mutant then counts as timed out, and not as killed.
"""

import os
from pathlib import Path

import pytest
from mutmut.state import state

TIMED_OUT = 36  # This is mutmut's exit code for it.
SLACK_S = float(os.environ.get("SLACK_S", "8"))
"""Whichever test first runs a command also waits for the warm server to start. If none does, less is enough."""
FAILURES = Path("failures.log")
"""Each line has a mutant and the test that it has made fail."""


def _mutant():
    name = os.environ.get("MUTANT_UNDER_TEST", "")
    return name if "__mutmut_" in name else ""


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if not _mutant():
        return
    # The test that has caught one mutant is likely to catch its neighbour, so it goes first.
    lines = FAILURES.read_text().splitlines() if FAILURES.exists() else []
    function = _mutant().rpartition("__mutmut_")[0]
    last_failed = {line.partition(" ")[2]: number for number, line in enumerate(lines) if line.startswith(function)}
    items.sort(key=lambda item: -last_failed.get(item.nodeid, -1))
    for item in items:
        usual_s = state().duration_by_test.get(item.nodeid, 30)
        item.add_marker(pytest.mark.timeout(1.5 * usual_s + SLACK_S, func_only=True))


def pytest_runtest_makereport(item, call):
    if _mutant() and call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
        with FAILURES.open("a") as log:
            log.write(f"{_mutant()} {item.nodeid}\n")
        if "from pytest-timeout" in str(call.excinfo.value):
            item.session.timed_out = True


def pytest_sessionfinish(session):
    if getattr(session, "timed_out", False):
        session.exitstatus = TIMED_OUT
