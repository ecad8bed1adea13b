"""Fuzzes one target. libFuzzer ends the process when it is done, so each target has a process of its own.

Usage: `python -m devtools.fuzz.one TARGET CORPUS [libFuzzer's options]`
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["channelkit", "channelkit_bridges", "markdown_it"]):
    from devtools.fuzz.targets import TARGETS

target = TARGETS[sys.argv[1]]
for number, seed in enumerate(target.seeds):
    Path(sys.argv[2], f"seed{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
atheris.Setup(sys.argv[1:], target.check)
atheris.Fuzz()
