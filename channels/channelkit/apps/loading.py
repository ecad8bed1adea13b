"""Finds the apps that the user wants, and imports them.

An app is wanted if `apps` under `[hub]` lists it, or if a package installs it under the entry point group
`channelkit.apps`. Both give a source such as `ops:app`, which is a module and a name in it.
"""

import importlib
import re
import sys
import threading
import traceback
from concurrent import futures
from contextlib import redirect_stdout
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType

from channelkit.api.app import App
from channelkit.api.errors import Misconfigured
from channelkit.api.redaction import explain
from channelkit.apps.threads import in_a_thread
from channelkit.config.config_file import ConfigFile, installed

LOAD_TIMEOUT_S = 10
_REFRESHING = threading.Lock()
"""Apps load side by side, and `importlib.invalidate_caches` can raise `KeyError` if two threads call it at once."""
_SOURCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


def wanted_sources(config_file: ConfigFile) -> list[str]:
    """Returns the source of each wanted app, in the order in which their filters run. A listed name may also be that of
    an entry point.
    """
    points = {name: point.value for name, point in sorted(installed("channelkit.apps").items())}
    listed = (points.get(each, each) for each in config_file.or_defaults().hub.apps)
    return list(dict.fromkeys((*listed, *points.values())))


def load(source: str, home: Path) -> App:
    """Imports an app from the installed packages or the state folder, or raises `Misconfigured`. This may block."""
    module_name = source.partition(":")[0]
    # A module that is in use for anything else, such as Python's own, must never be imported afresh.
    was_imported = module_name in sys.modules
    try:
        app = find(source, home)
        if not isinstance(app, App):
            raise Misconfigured(f"it is a {type(app).__name__}, and not a channelkit.App")
    except Misconfigured as error:
        if not was_imported:
            sys.modules.pop(module_name, None)  # The next try must read the file again.
        raise _not_loaded(source, str(error)) from error.__cause__
    return app


def find(source: str, folder: Path) -> object:
    """Imports whatever `module:name` stands for, also looking in a folder. Raises `Misconfigured` with the cause."""
    module_name, _, name = source.partition(":")
    if not _SOURCE.fullmatch(source) or module_name.endswith(".py"):
        raise Misconfigured('write it as "module:name", such as "ops:app" for the `app` in ops.py')
    with _REFRESHING:
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except BaseException as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            remedy = f"put {missing.replace('.', '/')}.py in {folder}, or install its package beside channelkit"
            raise Misconfigured(f"there is no module {missing}; {remedy}") from None
        raise Misconfigured(explain(error) + place_of(error)) from error
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise Misconfigured(_why_it_lacks(name, module, folder)) from None


def _why_it_lacks(name: str, module: ModuleType, folder: Path) -> str:
    imported = getattr(module, "__file__", None) or f"Python's own {module.__name__}"
    meant = folder / f"{module.__name__}.py"
    if meant.exists() and str(meant) != imported:
        return f"{imported} has the same name as {meant}, and hides it; rename your file"
    apps = [each for each, value in vars(module).items() if isinstance(value, App)]
    return f"{imported} has nothing named {name!r}" + (f"; did you mean {apps[0]!r}?" if apps else "")


def load_outside_the_hub(config_file: ConfigFile) -> tuple[list[App], list[str]]:
    """Imports the wanted apps for a `channelkit` command. Returns those that loaded, and why each other one did not."""
    apps = []
    problems = []
    with redirect_stdout(sys.stderr):  # What an app prints as it loads is not the command's output.
        home = config_file.path.parent
        loads = {source: in_a_thread(partial(load, source, home)) for source in wanted_sources(config_file)}
        futures.wait(loads.values(), LOAD_TIMEOUT_S)
    for source, loaded in loads.items():
        if not loaded.done():
            problems.append(too_slow(source))
        elif loaded.exception():
            problems.append(str(loaded.exception()))
        else:
            apps.append(loaded.result())
    return apps, problems


def file_of(source: str) -> str:
    """Returns the path of a loaded app's module, or an empty string."""
    return getattr(sys.modules.get(source.partition(":")[0]), "__file__", None) or ""


def too_slow(source: str) -> str:
    cause = f"importing it takes more than {LOAD_TIMEOUT_S} s; move slow work into a handler"
    return str(_not_loaded(source, cause))


def place_of(error: BaseException) -> str:
    """Returns the file and the line at which the user's own code raised an error, in brackets, or an empty string."""
    not_theirs = f"{Path(__file__).parents[1]}/", importlib.__file__, "<"
    theirs = [each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(not_theirs)]
    in_that_file = [each for each in theirs if each.filename == theirs[0].filename]
    return f" ({Path(in_that_file[-1].filename).name}, line {in_that_file[-1].lineno})" if theirs else ""


def _not_loaded(source: str, cause: str) -> Misconfigured:
    return Misconfigured(f"the app {source} could not be loaded: {cause}")
