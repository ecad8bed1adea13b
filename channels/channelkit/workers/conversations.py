"""Reads the transcripts that Claude Code keeps of a worker's conversations. Both the hub and the worker use this."""

import json
from contextlib import suppress
from pathlib import Path


def transcript_of(config_folder: Path, conversation: str) -> Path | None:
    """Returns a conversation's transcript, or None if there is none. Claude Code deletes old ones."""
    return next(config_folder.glob(f"projects/*/{conversation}.jsonl"), None) if conversation else None


def cost_so_far(transcript: Path) -> float:
    """Returns what a conversation has cost before this run. Claude Code saves that as it exits, and counts on
    from it.
    """
    total = 0.0
    with transcript.open("rb") as lines:
        for line in lines:
            if line.startswith(b'{"type":"cost-state"'):
                with suppress(ValueError, KeyError):
                    total = float(json.loads(line)["totalCostUSD"])
    return total
