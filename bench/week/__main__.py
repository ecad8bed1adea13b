"""`python -m bench.week SEED FILE` lives the week, prints its figures, and writes the conversation to the file."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from bench.week.story import live

with tempfile.TemporaryDirectory() as folder:
    figures, conversation = asyncio.run(live(Path(folder), int(sys.argv[1])))
Path(sys.argv[2]).write_text(conversation)
print(json.dumps(figures))
