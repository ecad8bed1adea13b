"""What an app's filter costs in ingest, against a hub with no app."""

import time
from statistics import median

from channelkit.store import schema
from devtools.bench.instruments import requests_per_s
from devtools.bench.stage import TOKEN, report, stage

ROUNDS = 5
APP = """
import channelkit

app = channelkit.App("bench")

@app.on_event
async def add_runbook(event):
    event.text += " Runbook: docs/on-call.md"
"""


def measure() -> None:
    with stage() as plain, stage() as filtered:
        (filtered.rig.home / "bench_app.py").write_text(APP)
        filtered.rig.configure(hub={"apps": ["bench_app:app"]})
        with plain.session("webhook") as first, filtered.session("webhook") as second:
            for server in (first, second):
                server.discard_output()
            plain.poster(), filtered.poster()
            rounds = [[rate_of(each) for each in (plain, filtered)] for _ in range(ROUNDS)]
            (app,) = filtered.rig.status()["apps"]
            assert app["state"] == "running", app
    ratio = median(with_filter / without for without, with_filter in rounds)
    report("Ingest with a filter that changes every alert", f"{ratio:.2f}× that with no app")


def rate_of(this) -> float:
    """Posts for 3 s, and counts the time until the filter has caught up as well."""
    began = time.monotonic()
    count = requests_per_s(this.port, TOKEN) * (time.monotonic() - began)
    while is_filtering(this):
        time.sleep(0.05)
    return count / (time.monotonic() - began)


def is_filtering(this) -> bool:
    with schema.reading(this.rig.home / schema.FILE_NAME) as store:
        return any(head.awaits_apps for head in store.events.lane_heads("stored"))
