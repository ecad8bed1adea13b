"""Which repository the current folder is a checkout of."""

import re
import subprocess
from urllib.parse import urlsplit

from channelkit_bridges.github.settings import REPO

_ADDRESS = re.compile(r"(?:\w+://)?(?:[^@/]+@)?(?P<host>[^:/]+)(?::\d+(?=/[^/]+/[^/]))?[:/](?P<repo>.+?)(?:\.git)?/?")


def repo_at(address: str, api_url: str) -> str:
    """Empty unless the address is on the site that this API belongs to."""
    site = (urlsplit(api_url).hostname or "").removeprefix("api.")
    found = _ADDRESS.fullmatch(address)
    is_there = found and found["host"].lower().removeprefix("ssh.") == site and REPO.fullmatch(found["repo"])
    return found["repo"] if found and is_there else ""


def repo_here(api_url: str) -> str:
    """`origin`'s, or else another remote's."""
    try:
        listed = subprocess.run(["git", "remote", "-v"], capture_output=True, text=True, timeout=10, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
    remotes = sorted((line.split() for line in listed.splitlines()), key=lambda words: words[:1] != ["origin"])
    return next((repo for words in remotes if len(words) > 1 and (repo := repo_at(words[1], api_url))), "")
