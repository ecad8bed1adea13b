"""Decides whether a card may offer the button "Allow for this session", and what that would allow.

With a permission request, Claude Code suggests rules that would allow similar calls without asking. One tap on a phone
must not allow arbitrary code, so only narrow rules are offered. This module never writes a rule of its own. Claude Code
applies the rules, and does all the matching.
"""

import re
from typing import Any, NamedTuple

from channelkit.approvals.layout import EDITING_TOOLS
from channelkit.masking import masked
from channelkit.outbound.literal import one_line

LONGEST_WORDING = 400
_SHELL_TOOLS = ("Bash", "PowerShell", "Monitor")
# A tool whose name matches this probably runs code.
_RUNS_CODE = re.compile(
    r"exec|eval|shell|bash|terminal|command|script|python|sandbox|repl\b|run[_-]?code|_run$|^(Agent|Task|Skill)$",
    re.IGNORECASE,
)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_INTERPRETERS = _names(
    """sh bash dash ash zsh fish ksh mksh csh tcsh nu pwsh powershell cmd python pypy ipython py node nodejs deno bun
    tsx ts-node ruby irb perl php lua luajit r rscript julia java jshell groovy scala kotlin swift tclsh expect elixir
    osascript source ."""
)
# These programs run whatever their arguments or their input name.
_RUNNERS = _names(
    """sudo doas su env eval exec command builtin xargs parallel nohup nice ionice time timeout watch setsid stdbuf
    flock chroot unshare nsenter strace ltrace gdb script screen tmux ssh busybox at crontab systemd-run open xdg-open
    npx pnpx bunx uvx pipx awk gawk mawk sed vi vim nvim emacs ed sqlite psql trap alias export claude channelkit
    iex invoke-expression start-process"""
)
_HAVE_SUBCOMMANDS = _names(
    "git gh npm pnpm yarn pip uv poetry pipenv pdm hatch conda mamba micromamba bundle gem cargo go dotnet composer"
    " docker podman kubectl nix brew apt apt-get mise direnv"
)
# A wildcard allows every argument. These programs only list, build, test or record work in the project. None is there
# to delete, to send data elsewhere, or to change another system.
_SAFE_WITH_ANY_ARGUMENTS = {
    **dict.fromkeys(_names("ls stat du df mkdir touch pytest mypy ruff black tsc jest vitest"), frozenset[str]()),
    "git": _names("status add commit"),
    "npm": _names("test run ls outdated"),
    "pnpm": _names("test run ls outdated"),
    "yarn": _names("test"),
    "cargo": _names("build check test clippy fmt"),
    "go": _names("build test vet fmt"),
    "dotnet": _names("build test"),
    "docker": _names("ps logs images"),
}
"""The programs for which a rule with a wildcard is offered, each with the subcommands that it is offered for.

An empty set means the whole program.
"""
# After an interpreter, these words are not a script's name. They make it run code from its input or its arguments.
_READ_THEIR_INPUT = _names("run repl eval code pdb asyncio IPython")
_PLAIN_WORD = re.compile(r"[\w./@~][\w./@+~:-]*")


class Grant(NamedTuple):
    """What an approver can allow for the rest of the session."""

    updates: list[dict[str, Any]]
    """The value for `updatedPermissions` in the hook's answer."""
    wording: str
    """Every rule, as Claude Code's settings would write it. The card shows this."""


def offered(tool: str, suggestions: Any) -> Grant | None:
    """Returns what may be offered out of Claude Code's suggestions, or None if nothing may be."""
    updates = []
    wordings = list[str]()
    for suggestion in suggestions if isinstance(suggestions, list) else ():
        match suggestion:
            case {"type": "addRules", "behavior": "allow", "rules": list(rules)}:
                if not all(map(_is_narrow, rules)):
                    return None
                wordings += map(_wording, rules)
            case {"type": "setMode", "mode": "acceptEdits"} if tool in EDITING_TOOLS:
                wordings.append("acceptEdits (all edits in the project)")
            case _:
                continue
        updates.append({**suggestion, "destination": "session"})
    wording = ", ".join(wordings)
    # A rule that cannot be shown exactly is not offered.
    return Grant(updates, wording) if wording and one_line(masked(wording), LONGEST_WORDING) == wording else None


def _wording(rule: dict[str, str]) -> str:
    content = rule.get("ruleContent")
    return f"{rule['toolName']}({content})" if content else rule["toolName"]


def _is_narrow(rule: Any) -> bool:
    """Returns whether one suggested rule allows little enough to be offered."""
    tool = rule.get("toolName") if isinstance(rule, dict) else None
    if not isinstance(tool, str):
        return False
    content = rule.get("ruleContent") or ""
    if not isinstance(content, str) or not re.fullmatch(r"[\w.-]+", tool) or len(content) > LONGEST_WORDING:
        return False
    if tool in _SHELL_TOOLS:
        return _is_narrow_command(content)
    # Settings, hooks and shell start-up files all have a path in which some name starts with a dot.
    if tool in EDITING_TOOLS:
        return bool(content) and "*" not in content and "/." not in f"/{content}"
    if not content:
        return bool(re.fullmatch(r"WebSearch|mcp__.+__.+", tool)) and not _RUNS_CODE.search(tool)
    return bool(content.removeprefix("domain:").strip("*/~. ")) and not _RUNS_CODE.search(tool)


def _is_narrow_command(rule: str) -> bool:
    """Returns True for one exact command that runs no code unseen, and for a harmless program with any arguments."""
    words = rule.replace(":*", " *").split()
    # Leading assignments, such as `DEBUG=1`, are skipped.
    while words and re.fullmatch(r"\w+=[\w./:,-]*", words[0]):
        del words[0]
    if not words or not _PLAIN_WORD.fullmatch(words[0]) or re.search(r"[;&|`]|[$<>]\(|\$\{?\w", rule):
        return False
    program = _program(words[0])
    first = "".join(words[1:2])
    if "*" in rule:
        subcommands = _SAFE_WITH_ANY_ARGUMENTS.get(words[0])
        return subcommands is not None and (not subcommands or first in subcommands)
    if program in _INTERPRETERS:
        # An interpreter must be given a script or a module by name.
        script = "".join(words[2:3]) if first == "-m" else first
        is_a_file = script not in _READ_THEIR_INPUT and not script.startswith(("/dev/", "/proc/"))
        return is_a_file and bool(_PLAIN_WORD.fullmatch(script))
    inner = _inner_command(words[1:]) if program in _HAVE_SUBCOMMANDS else ""
    if inner:
        return _is_narrow_command(inner)
    return program not in _RUNNERS


def _program(word: str) -> str:
    """Returns a program's name without its folder or its version, so that `/usr/bin/python3.11` is `python`."""
    return re.sub(r"(?<=[a-z])[\d.]*(\.exe)?$", "", word.rpartition("/")[2].lower())


def _inner_command(arguments: list[str]) -> str:
    """Returns the command that a subcommand runs, such as `python x.py` in `uv run python x.py`, or an empty string."""
    # A dot here is a folder, as in `git add .`, and `exec` is a subcommand, as in `npm exec`.
    names = (_INTERPRETERS - {"."}) | (_RUNNERS - {"exec"}) | {"-"}
    return next((" ".join(arguments[at:]) for at, word in enumerate(arguments) if _program(word) in names), "")
