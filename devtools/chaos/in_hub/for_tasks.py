"""Gives the hub a scripted worker, and lets it write to Telegram as fast as it likes."""

import sys
from dataclasses import replace

from channelkit.workers import process
from channelkit_bridges.telegram import TelegramBridge


def install(worker: str) -> None:
    assert hasattr(process, "COMMAND"), "process.COMMAND has gone, so the hub would start real workers"
    process.COMMAND = sys.executable, "-P", worker
    # All goes to one chat, so at one message a second the run would spend most of its time waiting.
    TelegramBridge.limits = replace(TelegramBridge.limits, per_chat=None)
