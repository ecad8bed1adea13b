"""What the client has kept of a worker's conversation."""

import json
from contextlib import suppress
from pathlib import Path


def transcript_of(config_folder: Path, conversation: str) -> Path | None:
    """The client deletes old ones, and keeps them by folder."""
    return next(config_folder.glob(f"projects/*/{conversation}.jsonl"), None) if conversation else None


def cost_so_far(transcript: Path) -> float:
    """The client saves its total as it leaves, and counts on from there when it resumes."""
    total = 0.0
    with transcript.open("rb") as lines:
        for line in lines:
            if line.startswith(b'{"type":"cost-state"'):
                with suppress(ValueError, KeyError):
                    total = float(json.loads(line)["totalCostUSD"])
    return total
