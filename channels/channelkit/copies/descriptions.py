"""Describes a commit for its review: the diff, its size, and whatever in it deserves a second look."""

import asyncio
import re
from collections.abc import Iterable
from io import BytesIO
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from channelkit.api.errors import Rejected
from channelkit.copies.repository import Repository
from channelkit.masking import MASK, credentials_in, masked
from channelkit.outbound.literal import one_line, visible, with_trailing_spaces_marked
from channelkit.outbound.secret_files import has_secret_name, is_a_kubernetes_secret

LONGEST_DIFF = 500_000
MOST_NAMED = 5
_WITHHELD = "(This file may hold secrets, so it is not shown.)"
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
    # A file's own lines may not give it away, as with a few from the middle of a key. So its whole content is searched.
    blobs = {
        name: [each for each in fields.split()[2:4] if each.strip("0")]
        for fields, name, count in zip(raw[::2], raw[1::2], counts, strict=True)
        if not count.startswith("-")
    }
    wanted = "".join(f"{each}\n" for hashes in blobs.values() for each in hashes)
    contents = BytesIO(await git("cat-file", "--batch", stdin=wanted.encode()))
    return await asyncio.to_thread(
        lambda: _description(raw, counts, patch.decode(errors="backslashreplace"), check, _contents(blobs, contents))
    )


def is_shown_whole(diff: str) -> bool:
    """Returns whether a `Description.diff` hides nothing."""
    return MASK not in diff and not any(line.startswith((_WITHHELD, "Binary files ")) for line in diff.split("\n"))


def _contents(blobs: dict[str, list[str]], batch: BytesIO) -> dict[str, bytes]:
    """Returns each file's old and new content, joined. `batch` is the output of `git cat-file --batch`."""
    found = dict.fromkeys(blobs, b"")
    for name, hashes in blobs.items():
        for _ in hashes:
            size = batch.readline().split()[-1]
            found[name] += batch.read(int(size) + 1) if size.isdigit() else b""
    return found


def _is_withheld(name: str, content: bytes) -> bool:
    """Returns whether a file may have secrets that masking would miss. What runs by itself is always shown."""
    if _CI.fullmatch(name) or _AGENT_SETTINGS.fullmatch(name):
        return False
    is_a_manifest = name.lower().endswith((".yaml", ".yml", ".json"))
    return has_secret_name(PurePosixPath(name)) or (is_a_manifest and is_a_kubernetes_secret(content))


def _description(raw: list[str], counts: list[str], patch: str, check: str, contents: dict[str, bytes]) -> Description:
    new_modes = {name: fields.split()[1] for fields, name in zip(raw[::2], raw[1::2], strict=True)}
    names = list(new_modes)
    lines = [each.split("\t", 2) for each in counts]
    added, removed = (sum(int(each[column]) for each in lines if each[column] != "-") for column in (0, 1))
    # A line of a file always has a sign or a space in front, so none can pass for the heading of another file.
    sections = [each.removesuffix("\n").split("\n") for each in re.split(r"(?m)^(?=diff --git )", patch)[1:]]
    secret = {name for name in names if _is_withheld(name, contents.get(name, b""))}
    shown: list[str] = []
    with_secrets = []
    # A file that becomes a link has two sections, with the same heading.
    for name, (heading, of_the_file) in zip(names, groupby(sections, lambda lines: lines[0]), strict=True):
        if name in secret:
            shown += masked(heading), _WITHHELD
            continue
        content = contents.get(name, b"")
        key_lines = set(credentials_in(content.decode(errors="replace")) if b"PRIVATE KEY" in content else ())
        for section in of_the_file:
            masked_lines = _masked_lines(section, key_lines)
            if any(new != old and old.startswith("+") for new, old in zip(masked_lines, section, strict=True)):
                with_secrets.append(name)
            shown += (_with_marks(line) for line in masked_lines if not line.startswith("index "))
    kept = [name for name in names if new_modes[name] != "000000"]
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
        "It changes files that may hold secrets, which are not shown here and would be pushed whole": sorted(secret),
        "It may add a secret, which is masked here and would be pushed whole": with_secrets,
        "It has binary files, which cannot be shown": (name for plus, _, name in lines if plus == "-" and name in kept),
        "It has symbolic links": (name for name in names if new_modes[name] == "120000"),
    }
    warnings = [f"{words}: {listed}." for words, found in callouts.items() if (listed := in_a_list(found))]
    size = f"{len(names):,} {'file' if len(names) == 1 else 'files'}, +{added:,} −{removed:,}"
    return Description(visible("\n".join(shown)), size, warnings)


def _masked_lines(section: list[str], key_lines: set[str]) -> list[str]:
    """Masks one file's part of a patch. Each line's sign is set aside, since it could hide a secret from the search."""
    signs = [line[:1] if line.startswith(("+", "-", " ")) else "" for line in section]
    text = "\n".join(line.removeprefix(sign) for sign, line in zip(signs, section, strict=True))
    text = re.sub("[A-Za-z0-9+/=]{16,}", lambda run: MASK if run[0] in key_lines else run[0], text)
    return [sign + line for sign, line in zip(signs, masked(text).split("\n"), strict=True)]


def _with_marks(line: str) -> str:
    return line[0] + with_trailing_spaces_marked(line[1:]) if line.startswith(("+", "-")) else line


def in_a_list(names: Iterable[str]) -> str:
    """Returns the first few of some files' names, safe to show."""
    found = [os_name.encode(errors="replace").decode() for os_name in names]
    more = f" and {len(found) - MOST_NAMED:,} more" if len(found) > MOST_NAMED else ""
    return ", ".join(one_line(masked(name), 100) for name in found[:MOST_NAMED]) + more
