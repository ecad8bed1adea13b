"""`python -m devtools.mutants [TEXT...]` lists the mutants that no test notices, of those that match a TEXT.

A mutant meets some of the tests that run its line. A second run repeats only the survivors, with further tests.
"""

import argparse
import hashlib
import json
import math
import re
import time
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from statistics import quantiles

import pytest
from hypothesis import Phase, settings

import channelkit.hub.hub  # noqa: F401  It loads every target.
from channelkit.testing import FakeHost, until
from devtools.mutants.changes import TARGETS, Mutant, all_mutants, loaded_functions
from devtools.mutants.forks import in_forks, passes, traced

PATIENCE_S = 5
WARMING_UP = "tests/core/test_holding.py::test_the_reason_for_a_denial_never_waits"
"""It runs before the forks, which then share what is loaded or built on first use."""
RECORD = Path(".tools/mutants.json")
# Their hubs and commands are processes of their own, which a mutant does not reach.
OUT_OF_REACH = (
    *("commands", "disk_space", "ground", "housekeeping", "hung_hub", "lifecycle", "main_job", "many_sessions"),
    *("no_descriptors", "salvage", "start", "voice"),
)


class Run:
    def __init__(self, seconds: float, tests: str, texts: list[str]) -> None:
        self.seconds, self.tests = seconds, re.compile(tests)
        self.mutants = [each for each in all_mutants() if not texts or any(text in str(each) for text in texts)]
        source = hashlib.sha256(b"".join(path.read_bytes() for path in TARGETS)).hexdigest()
        saved = json.loads(RECORD.read_text()) if RECORD.exists() else {}
        self.record = saved if saved.get("source") == source else {"source": source}
        self.traces, self.killers, self.passed = (
            self.record.setdefault(e, {}) for e in ("traces", "killers", "passed")
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.items = {item.nodeid: item for item in session.items}
        loaded_functions()
        assert passes(self.items[WARMING_UP], 120)
        try:
            untraced = ((name, partial(traced, item)) for name, item in self.items.items() if name not in self.traces)
            self.traces |= {name: trace for name, trace in in_forks(untraced, session.config) if trace}
            self._index()
            for waits in (until, FakeHost.verdict, FakeHost.next_event):
                waits.__defaults__ = (PATIENCE_S,)
            jobs = (self._job(each) for each in self.mutants if str(each) not in self.killers)
            for mutant, outcome in in_forks(jobs, session.config):
                self._note(mutant, *outcome or ("its process ended", []))
        finally:
            RECORD.write_text(json.dumps(self.record))
        return True

    def _index(self) -> None:
        # Most of a cheap test's cost was that of being the first in its fork.
        of_a_fork_s = quantiles((each["cost_s"] for each in self.traces.values()), n=10)[0]
        self.cost_s = {name: max(each["cost_s"] - of_a_fork_s, 0.002) for name, each in self.traces.items()}
        self.running_line = defaultdict(list)
        for name in filter(self.tests.search, self.traces.keys() & self.items.keys()):
            for line in self.traces[name]["lines"]:
                self.running_line[line].append(name)
        self.affinity = Counter()
        """How much of a file's rarely run code a test runs."""
        for line, names in self.running_line.items():
            self.affinity.update({(name, line.rpartition(":")[0]): 1 / len(names) for name in names})
        self.kills = Counter()
        for mutant in self.mutants:
            self._count_kill(mutant)

    def _count_kill(self, mutant: Mutant) -> None:
        killer = self.killers.get(str(mutant))
        self.kills.update({(killer, mutant.function): 1, (killer, mutant.path): 0.1})

    def _job(self, mutant: Mutant) -> tuple[Mutant, partial]:
        def promise(name: str) -> float:
            known = self.kills[name, mutant.function] + self.kills[name, mutant.path]
            return (math.sqrt(known) + self.affinity[name, str(mutant.path)]) / (self.cost_s[name] + 0.05)

        untried = set(self.running_line[f"{mutant.path}:{mutant.line}"]) - set(self.passed.get(str(mutant), ()))
        return mutant, partial(self._try, mutant, sorted(untried, key=promise, reverse=True))

    def _try(self, mutant: Mutant, tests: list[str]) -> tuple[str, list[str]]:
        """Returns the test that fails, if any does, and those that have passed."""
        mutant.apply()
        passed, deadline = [], time.process_time() + self.seconds
        for name in tests:
            if time.process_time() + self.cost_s[name] / 2 < deadline:
                if not passes(self.items[name], 20 + 10 * self.cost_s[name]):
                    return name, passed
                passed.append(name)
        return "", passed

    def _note(self, mutant: Mutant, killer: str, passed: list[str]) -> None:
        self.passed.setdefault(str(mutant), []).extend(passed)
        if killer:
            self.killers[str(mutant)] = killer
            self._count_kill(mutant)

    def report(self) -> None:
        survivors = [each for each in self.mutants if str(each) not in self.killers]
        print(*survivors, f"{len(self.mutants) - len(survivors)} of {len(self.mutants)} mutants killed", sep="\n")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=3, help="of tests, for each mutant")
parser.add_argument("--tests", default="", help="a pattern for the names of the tests to try")
parser.add_argument("texts", nargs="*")
given = parser.parse_args()
settings.register_profile("mutants", phases=[Phase.explicit, Phase.generate])
settings.load_profile("mutants")
run = Run(given.seconds, given.tests, given.texts)
ignored = [f"--ignore=tests/core/test_{name}.py" for name in OUT_OF_REACH]
pytest.main(["-q", "--tb=no", "tests/core", "tests/framework/test_core_policy.py", *ignored], plugins=[run])
run.report()
