"""Simulates one week, prints its figures, and writes the conversation to a file.

Usage: `python -m devtools.bench.week SEED FILE`
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from devtools.bench.week.story import live

with tempfile.TemporaryDirectory() as folder:
    figures, conversation = asyncio.run(live(Path(folder), int(sys.argv[1])))
Path(sys.argv[2]).write_text(conversation)
print(json.dumps(figures))
