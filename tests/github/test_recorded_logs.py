"""How often an alert quotes the cause of a failure, on the recorded output of real tools. `pytest -s` prints that.

docs/performance.md says how recorded_logs.tar.xz was made. It has three sets of 35 logs. Each log has a JSON file with
the job's steps, and with the `cause`: the words that an excerpt must hold.
"""

import json
import tarfile
from pathlib import Path

import pytest


def recorded(folder):
    """Returns each log of a set with its facts, by name. The tools take turns, as they would in a mixed run."""
    with tarfile.open(Path(__file__).with_name("recorded_logs.tar.xz")) as archive:
        files = {each.name: archive.extractfile(each).read().decode() for each in archive if each.isfile()}
    paths = sorted(name.removesuffix(".log") for name in files if name.startswith(folder) and name.endswith(".log"))
    mixed = [path for start in range(5) for path in paths[start::5]]
    return {Path(path).name: (files[f"{path}.log"], json.loads(files[f"{path}.json"])) for path in mixed}


def holds(text, cause):
    return all(" ".join(words.split()) in " ".join(text.split()) for words in cause)


@pytest.mark.parametrize("jobs_in_a_run", [1, 5, 35])
@pytest.mark.parametrize("folder", ["first", "second", "third"])
async def test_the_cause_is_quoted_for_33_of_35_jobs(repo, polled, folder, jobs_in_a_run):
    logs = recorded(folder)
    names = list(logs)
    await polled()
    for start in range(0, len(names), jobs_in_a_run):
        batch = {name: logs[name][0] for name in names[start : start + jobs_in_a_run]}
        run = repo.finish(repo.start(f"branch-{start}"), logs=batch)
        for job in repo.jobs[run, 1][1:]:
            job["steps"] = logs[job["name"]][1]["steps"]
    alerts = [each.content for each in await polled()]
    parts = {part.partition('"')[0]: part for alert in alerts for part in alert.split('\nJob "')[1:]}
    missed = [name for name, (_, facts) in logs.items() if not holds(parts[name], facts["cause"])]
    print(f"{folder}, {jobs_in_a_run} in a run: {len(logs) - len(missed)} of {len(logs)}; missed {missed}")
    assert (len(logs), len(missed) <= 2) == (35, True), missed
    assert max(map(len, alerts)) <= 8000 or jobs_in_a_run > 6
