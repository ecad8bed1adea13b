"""Allow for this session: which of the client's own suggestions may be offered. The client does all the matching."""

import re
from typing import Any, NamedTuple

from channelkit.approvals.layout import EDITING_TOOLS
from channelkit.masking import masked
from channelkit.outbound.literal import one_line

LONGEST_WORDING = 400
_SHELL_TOOLS = ("Bash", "PowerShell", "Monitor")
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
# They run what their arguments or their input name.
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
# A rule with a wildcard allows every argument, so it is offered only for these. They list, build, test or record work
# in the project. None is there to delete, to send data elsewhere, or to change another system.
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
"""Each program with the subcommands that this holds for, or with none if it holds for the whole program."""
_READ_THEIR_INPUT = _names("run repl eval code pdb asyncio IPython")
_PLAIN_WORD = re.compile(r"[\w./@~][\w./@+~:-]*")


class Grant(NamedTuple):
    updates: list[dict[str, Any]]
    """For the hook's `updatedPermissions`."""
    wording: str
    """Every rule, as the client's settings would write it."""


def offered(tool: str, suggestions: Any) -> Grant | None:
    updates, wordings = [], list[str]()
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
    return rule["toolName"] + (f"({content})" if (content := rule.get("ruleContent")) else "")


def _is_narrow(rule: Any) -> bool:
    if not isinstance(rule, dict) or not isinstance(tool := rule.get("toolName"), str):
        return False
    content = rule.get("ruleContent") or ""
    if not isinstance(content, str) or not re.fullmatch(r"[\w.-]+", tool) or len(content) > LONGEST_WORDING:
        return False
    if tool in _SHELL_TOOLS:
        return _is_narrow_command(content)
    if tool in EDITING_TOOLS:  # Settings, hooks and start-up files all lie under a dot.
        return bool(content) and "*" not in content and "/." not in f"/{content}"
    if not content:
        return bool(re.fullmatch(r"WebSearch|mcp__.+__.+", tool)) and not _RUNS_CODE.search(tool)
    return bool(content.removeprefix("domain:").strip("*/~. ")) and not _RUNS_CODE.search(tool)


def _is_narrow_command(rule: str) -> bool:
    """True of one exact command that runs nothing unseen, and of a harmless program with any arguments."""
    words = rule.replace(":*", " *").split()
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
        script = "".join(words[2:3]) if first == "-m" else first
        is_a_file = script not in _READ_THEIR_INPUT and not script.startswith(("/dev/", "/proc/"))
        return is_a_file and bool(_PLAIN_WORD.fullmatch(script))
    if program in _HAVE_SUBCOMMANDS and (inner := _inner_command(words[1:])):
        return _is_narrow_command(inner)
    return program not in _RUNNERS


def _program(word: str) -> str:
    return re.sub(r"(?<=[a-z])[\d.]*(\.exe)?$", "", word.rpartition("/")[2].lower())


def _inner_command(arguments: list[str]) -> str:
    """As in `uv run python`. After `git add`, a dot is a folder."""
    names = _INTERPRETERS - {"."} | _RUNNERS - {"exec"} | {"-"}
    return next((" ".join(arguments[at:]) for at, word in enumerate(arguments) if _program(word) in names), "")
