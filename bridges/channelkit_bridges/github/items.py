"""Reads the values that several of GitHub's objects share."""

from datetime import datetime

from channelkit import Author
from channelkit_bridges.webhook.providers import Fields


def seconds(item: Fields, key: str) -> float:
    """One of GitHub's timestamps as Unix time, or 0."""
    return datetime.fromisoformat(text).timestamp() if (text := item.text(key)) else 0


def author(user: Fields) -> Author:
    return Author(user.line("id"), name=user.line("login"), bot=user.line("type") == "Bot")


def attempt_number(run: Fields) -> int:
    return int(run.text("run_attempt") or 1)
