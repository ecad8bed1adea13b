"""`python -m fuzz.one TARGET CORPUS [libFuzzer's options]`. libFuzzer ends the process, so each target has its own."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["channelkit", "channelkit_bridges", "markdown_it"]):
    from fuzz.targets import TARGETS

target = TARGETS[sys.argv[1]]
for number, seed in enumerate(target.seeds):
    Path(sys.argv[2], f"seed{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
atheris.Setup(sys.argv[1:], target.check)
atheris.Fuzz()
