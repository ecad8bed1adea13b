"""Lets a copy use the dependencies that are installed in the user's checkout, without ever using the checkout's code.

Commands may read the checkout's virtual environments and `node_modules`, and nothing else of it. Where one of those
points back to the checkout's own source, as an editable install or a workspace does, it is redirected to the copy.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

# An import hook for an editable install has lines such as `{'shop': '/code/shop'}` or `map_module('shop', '/code/…')`.
_MAPPED_MODULE = re.compile(r"""['"]([A-Za-z_][\w.]*)['"][:,] *['"](/[^'"]+)['"]""")
_IMPORT_HOOKS = "__editable__*finder.py", "_editable_impl_*.py"


@dataclass(slots=True)
class Dependencies:
    """What the commands in a copy need in order to find the checkout's dependencies."""

    readable: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    """What must stay unreadable within those folders."""
    programs: list[Path] = field(default_factory=list)
    """The folders to put first on `PATH`."""
    imports: list[Path] = field(default_factory=list)
    """The folders to put on `PYTHONPATH`."""
    virtual_environment: Path | None = None


def link(checkout: Path, copy: Path, project: Path, names: Iterable[str]) -> list[Path]:
    """Gives a new copy its links to the dependencies. Returns where they are, relative to the copy.

    `names` are the files of the copy's commit. It blocks.
    """
    made = []
    for theirs in (*_virtual_environments(checkout, project), *_node_modules(checkout, names)):
        ours = copy / theirs.relative_to(checkout)
        # The commit may have a file or a link in this place, and that must not lead the hub to write elsewhere.
        if os.path.lexists(ours) or os.path.realpath(ours) != str(ours) or not ours.parent.is_dir():
            continue
        if theirs.name == "node_modules":
            _link_packages(theirs, ours, checkout, copy)
        else:
            ours.symlink_to(theirs)
        made.append(theirs.relative_to(checkout))
    return made


def find(
    checkout: Path, copy: Path, project: Path, names: Iterable[str], *, read_paths: Iterable[Path], scratch: Path
) -> Dependencies:
    """Returns what a copy's commands need. A virtual environment among the `read_paths` counts too. It blocks.

    `scratch` is an empty folder that commands can read and not write.
    """
    found = Dependencies()
    elsewhere = [each for each in read_paths if (each / "pyvenv.cfg").is_file()]
    environments = [*elsewhere, *_virtual_environments(checkout, project)]
    for folder in (*environments, *_node_modules(checkout, names)):
        found.readable.append(Path(os.path.realpath(folder)))
    if environments:
        found.virtual_environment = environments[0]
        found.programs.append(environments[0] / "bin")
        for packages in environments[0].glob("lib/python*/site-packages"):
            _redirect_imports(packages, checkout, copy, scratch, found)
    for environment in environments:
        found.readable.append(Path(os.path.realpath(environment / "bin/python")).parents[1])
        found.hidden.append(environment / "pip.conf")  # This may have the password for a private index.
    for folder in dict.fromkeys((project, checkout)):
        if (folder / "node_modules").is_dir():
            found.programs.append(copy / folder.relative_to(checkout) / "node_modules/.bin")
    return found


def _virtual_environments(checkout: Path, project: Path) -> list[Path]:
    found = [
        each.parent for folder in dict.fromkeys((project, checkout)) for each in sorted(folder.glob("*/pyvenv.cfg"))
    ]
    return sorted(found, key=lambda each: (each.parent != project, each.name != ".venv"))


def _node_modules(checkout: Path, names: Iterable[str]) -> Iterator[Path]:
    for manifest in (Path(name) for name in names if name.endswith("package.json")):
        folder = checkout / manifest.with_name("node_modules")
        if manifest.name == "package.json" and "node_modules" not in manifest.parts and folder.is_dir():
            yield folder


def _link_packages(theirs: Path, ours: Path, checkout: Path, copy: Path) -> None:
    """Makes a `node_modules` with a link for each package, so that a workspace's own packages can lead to the copy."""
    ours.mkdir()
    for entry in theirs.iterdir():
        target = Path(os.path.realpath(entry))
        if entry.name.startswith("@") or entry.name == ".bin":
            if entry.is_dir():
                _link_packages(entry, ours / entry.name, checkout, copy)
        elif target.is_relative_to(checkout) and "node_modules" not in target.relative_to(checkout).parts:
            (ours / entry.name).symlink_to(copy / target.relative_to(checkout))
        elif not entry.name.startswith((".cache", ".vite", ".tmp")):  # Tools must be able to write these anew.
            (ours / entry.name).symlink_to(entry)


def _redirect_imports(packages: Path, checkout: Path, copy: Path, scratch: Path, found: Dependencies) -> None:
    """Makes Python import the copy's code wherever a virtual environment would import the checkout's."""

    def in_the_copy(path: Path | str) -> Path | None:
        real = Path(os.path.realpath(path))
        is_source = real.is_relative_to(checkout) and not real.is_relative_to(os.path.realpath(packages.parents[2]))
        return copy / real.relative_to(checkout) if is_source else None

    for file in sorted(packages.glob("*.pth")):
        paths = (line.strip() for line in _text_of(file).splitlines() if not line.startswith(("#", "import ")))
        found.imports += filter(None, (in_the_copy(packages / each) for each in paths if each))
    for file in (each for pattern in _IMPORT_HOOKS for each in packages.glob(pattern)):
        for module, path in _MAPPED_MODULE.findall(_text_of(file)):
            target = in_the_copy(path.removesuffix("/__init__.py").removesuffix(".py"))
            if target:
                place = scratch.joinpath(*module.split("."))
                # A module may be a package or one file. A link that leads nowhere does no harm.
                for suffix in ("", ".py"):
                    if os.path.realpath(place.parent) == str(place.parent) and not os.path.lexists(f"{place}{suffix}"):
                        place.parent.mkdir(parents=True, exist_ok=True)
                        os.symlink(f"{target}{suffix}", f"{place}{suffix}")
                found.imports.append(scratch)
    # After a plain `pip install .`, the environment has the project's code as it was then. That is hidden.
    for record in packages.glob("*.dist-info/direct_url.json"):
        with suppress(ValueError, KeyError, OSError):
            origin = json.loads(_text_of(record))
            source = in_the_copy(unquote(urlsplit(origin["url"]).path)) if origin["url"].startswith("file:") else None
            if source and "dir_info" in origin and not origin["dir_info"].get("editable"):
                files = (line.partition(",")[0] for line in _text_of(record.with_name("RECORD")).splitlines())
                tops = {each.partition("/")[0] for each in files if each.endswith(".py")} - {"..", ""}
                found.hidden += (packages / each for each in sorted(tops))
                found.imports += source / "src", source


def _text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")
