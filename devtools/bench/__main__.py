"""`python -m devtools.bench [PART...]` prints a Markdown table. Every ratio is between figures of the same run."""

import sys
from importlib import import_module

import psutil

PARTS = (
    "startup",
    "footprint",
    "ingest",
    "apps",
    "latency",
    "delivery",
    "scale",
    "limits",
    "incidents",
    "tasks",
    "masking",
    "voice",
    "week",
)

psutil.cpu_times_percent()
print("| Measure | Result | Target | |\n|---|---|---|---|")
for part in sys.argv[1:] or PARTS:
    import_module(f"devtools.bench.{part}").measure()
# A busy neighbour slows what crosses several processes more than it slows the baselines.
print(f"\nThe hypervisor took {getattr(psutil.cpu_times_percent(), 'steal', 0)}% of the CPU time during this run.")
