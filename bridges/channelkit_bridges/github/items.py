"""Reads the values that several kinds of object in GitHub's API have in common: times, users and runs."""

from datetime import datetime

from channelkit import Author
from channelkit_bridges.webhook.providers import Fields


def unix_time(item: Fields, key: str) -> float:
    """Returns the timestamp under `key` as Unix time, or 0 if there is none."""
    text = item.text(key)
    return datetime.fromisoformat(text).timestamp() if text else 0


def author_of(user: Fields) -> Author:
    return Author(user.line("id"), name=user.line("login"), bot=user.line("type") == "Bot")


def attempt_number(run: Fields) -> int:
    """Returns which attempt of a workflow run this is. The first is 1, and each re-run adds one."""
    return int(run.text("run_attempt") or 1)


def has_passed(run: Fields) -> bool:
    return run.text("conclusion") == "success"
