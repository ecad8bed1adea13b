"""Describes a commit for its review: the diff, its size, and whatever in it deserves a second look."""

import asyncio
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from channelkit.api.errors import Rejected
from channelkit.copies.repository import Repository
from channelkit.masking import masked
from channelkit.outbound.literal import one_line, visible, with_trailing_spaces_marked
from channelkit.outbound.secret_files import has_secret_name, secret_in_file

LONGEST_DIFF = 500_000
MOST_NAMED = 5
_DIFF = "diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv"
_CI = re.compile(
    r"""\.(github|gitea|forgejo)/(workflows|actions)/.* | \.(circleci|buildkite|woodpecker|ci|gitlab|husky)/.*
    | (.*/)?(\.gitlab-ci\.ya?ml | \.(travis|drone|woodpecker)\.ya?ml | Jenkinsfile.* | action\.ya?ml
    | (azure|bitbucket)-pipelines.*\.ya?ml | cloudbuild\.ya?ml | \.pre-commit-config\.ya?ml)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_AGENT_SETTINGS = re.compile(
    r"""(.*/)?(\.(claude|claude-plugin|cursor|codex|gemini|vscode|devcontainer)(/.*)? | (CLAUDE|AGENTS|GEMINI)[\w.]*\.md
    | \.mcp\.json | \.cursorrules | copilot-instructions\.md | \.envrc)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_TESTS = re.compile(
    r"""(.*/)?((tests?|specs?|__tests__|__snapshots__|testdata)/.* | test[_.][^/]* | [^/]*[._-](test|spec)\.\w+
    | conftest\.py | sitecustomize\.py | \.?(pytest|tox|mypy)\.ini | setup\.cfg | pyproject\.toml | noxfile\.py
    | (GNU)?Makefile | justfile | package\.json | (jest|vitest|playwright)\.config\.\w+ | \.mocharc.* | Cargo\.toml
    | pom\.xml | build\.gradle.*)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_GIT_SETTINGS = ".gitignore", ".gitattributes", ".gitmodules"


class Description(NamedTuple):
    """What a review shows of a commit. All of it is safe to show."""

    diff: str
    files: str
    warnings: list[str]


async def describe(repository: Repository, base: str, tree: str, check: str) -> Description:
    """Describes how a tree differs from a commit. Raises `Rejected` if the diff is too long to be reviewed."""
    git = repository.git
    raw, counts, patch = await asyncio.gather(
        git.names(*_DIFF, "-z", "--raw", base, tree),
        git.names(*_DIFF, "-z", "--numstat", base, tree),
        git(*_DIFF, "--patch", base, tree),
    )
    if len(patch) > LONGEST_DIFF:
        raise Rejected(f"the diff has {len(patch):,} bytes, and a review can show at most {LONGEST_DIFF:,}")
    return await asyncio.to_thread(_description, raw, counts, patch.decode(errors="backslashreplace"), check)


def _description(raw: list[str], counts: list[str], patch: str, check: str) -> Description:
    new_modes = {name: fields.split()[1] for fields, name in zip(raw[::2], raw[1::2], strict=True)}
    names = list(new_modes)
    lines = [each.split("\t", 2) for each in counts]
    added, removed = (sum(int(each[column]) for each in lines if each[column] != "-") for column in (0, 1))
    # A line of a file always has a sign or a space in front, so none can pass for the heading of another file.
    sections = re.split(r"(?m)^diff --git .*\n", patch)[1:]
    headings = re.findall(r"(?m)^diff --git .*", patch)
    with_secrets = [
        next((name for name in names if heading.endswith(f" b/{name}")), heading.removeprefix("diff --git "))
        for heading, section in zip(headings, sections, strict=True)
        if _adds_a_secret(section)
    ]
    kept = [name for name in names if new_modes[name] != "000000"]
    with_secrets += [name for name in kept if has_secret_name(PurePosixPath(name)) and name not in with_secrets]
    in_the_command = {word.removeprefix("./").rstrip("/") for word in re.findall(r"[\w./-]+", check)}
    of_the_check = [
        name
        for name in names
        if _TESTS.fullmatch(name) or any(word and f"/{word}/" in f"/{name}/" for word in in_the_command)
    ]
    callouts = {
        "It changes CI workflows, which run with your repository's secrets": filter(_CI.fullmatch, names),
        "It changes the settings of agents or editors": filter(_AGENT_SETTINGS.fullmatch, names),
        "It changes the tests, or the check itself": of_the_check,
        "It changes git's own files": (name for name in names if PurePosixPath(name).name in _GIT_SETTINGS),
        "It deletes": (name for name in names if name not in kept),
        "It may add a secret, which is masked here and would be pushed whole": with_secrets,
        "It has binary files, which cannot be shown": (name for plus, _, name in lines if plus == "-" and name in kept),
        "It has symbolic links": (name for name in names if new_modes[name] == "120000"),
    }
    warnings = [f"{words}: {listed}." for words, found in callouts.items() if (listed := in_a_list(found))]
    size = f"{len(names):,} {'file' if len(names) == 1 else 'files'}, +{added:,} −{removed:,}"
    return Description(_as_shown(patch), size, warnings)


def _adds_a_secret(section: str) -> bool:
    added = "\n".join(line[1:] for line in section.split("\n") if line.startswith("+") and not line.startswith("+++ "))
    return masked(added) != added or bool(secret_in_file(added.encode()))


def _as_shown(patch: str) -> str:
    lines = [line for line in masked(patch).removesuffix("\n").split("\n") if not line.startswith("index ")]
    marked = (
        line[0] + with_trailing_spaces_marked(line[1:]) if line.startswith(("+", "-")) else line for line in lines
    )
    return visible("\n".join(marked))


def in_a_list(names: Iterable[str]) -> str:
    """Returns the first few of some files' names, safe to show."""
    found = [os_name.encode(errors="replace").decode() for os_name in names]
    more = f" and {len(found) - MOST_NAMED:,} more" if len(found) > MOST_NAMED else ""
    return ", ".join(one_line(masked(name), 100) for name in found[:MOST_NAMED]) + more
