"""Reads the git checkout in the current folder, for `channelkit setup github`.

It finds out which repository on GitHub that is, and whether one of its workflows already answers comments.
"""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from channelkit_bridges.github.settings import REPO_NAME

_REMOTE_URL = re.compile(
    r"(?:(?P<scheme>[\w+]+)://)?(?:[^@/]+@)?(?P<host>[^:/]+)(?::\d+(?=/[^/]+/[^/]))?[:/](?P<repo>.+?)(?:\.git)?/?"
)
"""Matches a git remote, written as `SCHEME://USER@HOST:PORT/OWNER/NAME.git` or as `USER@HOST:OWNER/NAME.git`."""
_YAML_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_TRIGGER_PHRASE = re.compile(r"""trigger_phrase:[ \t]*["']?([^"'\n]*)""")
ANTHROPICS_TRIGGER = "@claude"
"""What Anthropic's GitHub Action answers, unless its `trigger_phrase` says otherwise."""


def repo(api_url: str, env: Mapping[str, str]) -> str:
    """Returns the `OWNER/NAME` of the first git remote that is on this GitHub, trying `origin` first, or else ""."""
    # Each line is "NAME URL (fetch)" or "NAME URL (push)".
    remotes = [words for line in _output(env, "git", "remote", "-v").splitlines() if len(words := line.split()) > 1]
    remotes.sort(key=lambda words: words[0] != "origin")
    return next(filter(None, (repo_at(url, api_url, env) for _name, url, *_ in remotes)), "")


def repo_at(remote_url: str, api_url: str, env: Mapping[str, str]) -> str:
    """Returns the `OWNER/NAME` in a git remote's URL, or "" unless that is on the site that the API belongs to."""
    site = (urlsplit(api_url).hostname or "").removeprefix("api.")
    remote = _REMOTE_URL.fullmatch(remote_url)
    if not remote or not REPO_NAME.fullmatch(remote["repo"]):
        return ""
    host = remote["host"].lower()
    uses_ssh = "ssh" in (remote["scheme"] or "ssh")
    return remote["repo"] if host == site or (uses_ssh and _is_an_ssh_name_for(site, host, env)) else ""


def workflows_that_answer(trigger: str, env: Mapping[str, str]) -> list[str]:
    """Returns the files of the workflows in which Anthropic's GitHub Action answers comments that hold `trigger`."""
    top = Path(_output(env, "git", "rev-parse", "--show-toplevel").strip())
    found = []
    for path in sorted(filter(Path.is_file, top.glob(".github/workflows/*.y*ml"))):
        text = _YAML_COMMENT.sub("", path.read_text(errors="replace")).lower()
        reads_comments = "issue_comment" in text or "pull_request_review_comment" in text
        phrases = [each.strip() for each in _TRIGGER_PHRASE.findall(text)] or [ANTHROPICS_TRIGGER]
        if "anthropics/claude-code-action" in text and reads_comments and trigger.lower() in phrases:
            found.append(str(path.relative_to(top)))
    return found


def _is_an_ssh_name_for(site: str, host: str, env: Mapping[str, str]) -> bool:
    """Returns whether SSH would reach the site under this name. People with two accounts give each an alias."""
    settings = dict(line.partition(" ")[::2] for line in _output(env, "ssh", "-G", "--", host).splitlines())
    real_host = settings.get("hostname", host).lower()
    if real_host != host:
        return real_host.removeprefix("ssh.") == site
    # SSH does not know it, as when git is told to use another configuration. Aliases look like github.com-work.
    first_word = site.partition(".")[0]
    alias = rf"([\w-]+[._-])?({re.escape(site)}|{re.escape(first_word)})([_-][\w-]+)?"
    return bool(re.fullmatch(alias, host))


def _output(env: Mapping[str, str], *command: str) -> str:
    """Returns what a command prints, or "" if it cannot be run."""
    try:
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=10, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
