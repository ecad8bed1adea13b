"""Keeps the wanted apps loaded, calls their handlers within their time limits, and remembers what has gone wrong.

A mistake in an app never stops the hub or another app. It shows in `channelkit status`, and the log has its traceback.
"""

import asyncio
import contextlib
import traceback
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from channelkit.access.bridge_handle import Bridges
from channelkit.api.app import App
from channelkit.api.app_handlers import AppHandler
from channelkit.api.errors import ChannelError
from channelkit.api.redaction import explain
from channelkit.apps import loading
from channelkit.apps.catalog import Catalog
from channelkit.apps.threads import AppThreads, in_a_thread
from channelkit.background import Background
from channelkit.clock import Clock, Signal, Timer, moment
from channelkit.config.config_file import ConfigFile
from channelkit.config.files import Stamp, stamp
from channelkit.masking import masked, shorten
from channelkit.outbound.literal import one_line
from channelkit.schedule import NEVER
from channelkit.store.table import storable

log = structlog.get_logger()

MOST_TRIES = 2
"""A handler could bring down the whole process. So it gets the same event only this often, across restarts."""
FAILURE_SHOWN_S = 86400
MOST_FAILURES_SHOWN = 5
LONGEST_CAUSE = 400
LONGEST_TRACEBACK = 20_000
_OWN_TASK = "a task that a handler started"
_BLOCKS = "blocks the app's event loop; await its slow work, or make it a plain def"


class HandlerFailed(ChannelError):
    """A handler raised an unexpected error, or ran out of time. `status` already shows it."""


class TimeLimit:
    """Counts down a handler's time on the hub's clock, except while it waits for a person."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self.is_over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._clock = clock
        self._left_s = seconds
        self._pauses = 0
        self._start()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        if self._pauses == 1:
            self._timer.cancel()
            self._left_s -= self._clock.elapsed() - self._clock.asleep_s() - self._started_at
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses and not self.is_over.done():
                self._start()

    def end(self) -> None:
        self._timer.cancel()
        self.is_over.cancel()

    def _start(self) -> None:
        self._started_at = self._clock.elapsed() - self._clock.asleep_s()
        self._timer: Timer = self._clock.call_later(max(self._left_s, 0), self.end)


@dataclass(slots=True)
class _Source:
    """One wanted app, and how far it has come."""

    app: App | None = None
    problem: str = ""
    file: tuple[str, Stamp] | None = None
    """The path of its module, and how that file looked once it had been imported."""
    is_importing: bool = False
    """True while its thread runs. That can go on after it has a `problem`, if the import is too slow."""

    @property
    def is_loading(self) -> bool:
        return self.is_importing and not self.problem


@dataclass(slots=True)
class _Failures:
    """How often one handler has failed lately, and how it failed last."""

    cause: str
    at: float
    count: int


class AppHost:
    """The hub's apps. Without `follows_config`, as in a program that calls `channelkit.run`, it has only added ones."""

    def __init__(
        self, *, clock: Clock, config_file: ConfigFile, bridges: Bridges, background: Background, follows_config: bool
    ) -> None:
        self.catalog = Catalog()
        self.is_loading = False
        self.lacks_an_app = False
        """True while a wanted app is loading, or has failed to."""
        self.is_closed = False
        self.changed = Signal(clock)
        """Fires when the catalog, or anything in `described`, has changed."""
        self.calls: set[TimeLimit] = set()
        """One entry for each call of a handler that has yet to end."""
        self._clock = clock
        self._config_file = config_file
        self._bridges = bridges
        self._background = background
        self._follows_config = follows_config
        self._config: object = None
        self._sources: dict[str, _Source] = {}
        self._added: list[App] = []
        self._threads: dict[str, AppThreads] = {}
        self._failures: dict[tuple[str, str], _Failures] = {}
        """The failures of each handler, by its app's name and its label."""
        bridges.changed.watchers.append(self._rebuild_if_there_are_tools)

    def add(self, *apps: App) -> None:
        """Adds apps that have been imported already."""
        self._added += apps
        self._rebuild()

    def review(self) -> float:
        """Follows a change to config.toml. The hub's schedule calls this."""
        if self._follows_config and self._config_file.or_defaults() is not self._config:
            self._load_wanted()
        return NEVER

    async def loaded(self) -> None:
        """Waits until each app has loaded, has failed to, or has taken too long."""
        await self.changed.until(lambda: not self.is_loading, 2 * loading.LOAD_TIMEOUT_S)

    async def loaded_for_a_session(self) -> Catalog:
        """Tries again any app that has failed to load, since the user may have corrected it. Returns the catalog."""
        if self._follows_config:
            self._load_wanted()
        await self.loaded()
        return self.catalog

    async def call(
        self, handler: AppHandler, work: Callable[[AppThreads], Awaitable[object]], limit: TimeLimit | None = None
    ) -> Any:
        """Runs `work`, which calls the handler, in the app's thread. Returns its result, or raises a `ChannelError`.

        A tool or a command may refuse with a `ChannelError` of its own, which is passed on and is no failure.
        """
        threads = self._threads_of(handler.app)
        limit = limit or TimeLimit(self._clock, handler.timeout_s)
        running = asyncio.ensure_future(threads.run(handler.label, partial(work, threads)))
        self.calls.add(limit)
        try:
            endings: list[asyncio.Future[Any]] = [running, limit.is_over]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            if not running.done():
                blocks = f", and {_BLOCKS}" if threads.is_blocked_by(handler.label) else ""
                raise self.fail(handler, f"did not finish in {handler.timeout_s:g} s{blocks}")
        finally:
            self.calls.discard(limit)
            limit.end()
            running.cancel()
        value, error = running.result()
        if isinstance(error, ChannelError) and handler.kind in ("tool", "command"):
            raise error
        if error:
            raise self.fail(handler, _failed_with(error), error)
        return value

    def fail(self, handler: AppHandler, cause: str, error: BaseException | None = None) -> HandlerFailed:
        """Records a handler's failure, and returns the error to raise. `cause` starts with a verb, such as "failed"."""
        self.note_failure(handler.app, handler.label, cause, error)
        return HandlerFailed(f"{handler.label} of the app {handler.app} {cause}")

    def note_failure(self, app: str, label: str, cause: str, error: BaseException | None = None) -> None:
        now = self._clock.steady()
        earlier = self._failures.pop((app, label), None)
        count = earlier.count if earlier and now < earlier.at + FAILURE_SHOWN_S else 0
        self._failures[app, label] = _Failures(cause, now, count + 1)
        # A handler that fails for every alert of a storm must not fill the log, or wake everything each time.
        if not earlier or now > earlier.at + 1 or count < MOST_FAILURES_SHOWN:
            log.error("an app's handler failed", app=app, problem=f"{label} {cause}", exception=_traceback_of(error))
            self.changed.fire()

    def described(self) -> list[dict[str, str]]:
        """Describes each app for `status`."""
        entries = []
        for name, source in self._sources.items():
            if not source.app:
                state = "failed" if source.problem else "loading"
                entries.append({"name": name, "state": state, "detail": source.problem})
        for app in self._apps():
            problems = [*self.catalog.clashes.get(app, ()), *self._recent_failures(app), *self._edits_of(app)]
            detail = " | ".join(problems) or summary_of(app)
            entries.append({"name": app.name, "state": "degraded" if problems else "running", "detail": detail})
        return entries

    def problems(self) -> list[str]:
        """Returns a line for each app that has failed to load, or has a clash or a recent failure."""
        troubled = (each for each in self.described() if each["state"] in ("failed", "degraded"))
        return [f"App {each['name']}: {each['detail']}" for each in troubled]

    def close(self) -> None:
        """Ends the apps' threads. Call it once nothing waits for a handler any more."""
        for threads in self._threads.values():
            threads.close()

    def _apps(self) -> list[App]:
        imported = (each.app for each in self._sources.values() if each.app)
        return list(dict.fromkeys((*imported, *self._added)))

    def _threads_of(self, app: str) -> AppThreads:
        def note_blocker(name: str) -> None:
            self.note_failure(app, name if name.startswith("the ") else _OWN_TASK, _BLOCKS)

        def note_stray_error(error: BaseException) -> None:
            self.note_failure(app, _OWN_TASK, _failed_with(error), error)

        if app not in self._threads:
            self._threads[app] = AppThreads(app, note_blocker, note_stray_error)
        return self._threads[app]

    def _edits_of(self, app: App) -> list[str]:
        files = [each.file for each in self._sources.values() if each.app is app and each.file]
        edited = (Path(path).name for path, loaded in files if stamp(path) != loaded)
        return [f"{name} has changed since the hub loaded it; run `channelkit stop` to use that" for name in edited]

    def _recent_failures(self, app: App) -> list[str]:
        since = self._clock.steady() - FAILURE_SHOWN_S
        lines = []
        for (name, label), failures in self._failures.items():
            if name == app.name and failures.at > since:
                how_often = "once, on" if failures.count == 1 else f"{failures.count:,} times, most recently on"
                lines.append(f"{label} {failures.cause} ({how_often} {moment(self._clock.wall(failures.at))})")
        return lines[-MOST_FAILURES_SHOWN:]

    def _load_wanted(self) -> None:
        wanted = loading.wanted_sources(self._config_file)
        self._config = self._config_file.or_defaults()
        if not wanted and not self._sources:
            return
        self._sources = {name: self._sources.get(name) or _Source() for name in wanted}
        for name, source in self._sources.items():
            if not source.app and not source.is_importing:
                source.is_importing = True
                source.problem = ""
                self._background.spawn(self._load(name, source))
        self._rebuild()

    async def _load(self, name: str, source: _Source) -> None:
        def give_up_waiting() -> None:
            source.problem = loading.too_slow(name)
            log.error("an app did not load", problem=source.problem)
            self._rebuild()

        timer = self._clock.call_later(loading.LOAD_TIMEOUT_S, give_up_waiting)
        try:
            source.app = await asyncio.wrap_future(
                in_a_thread(partial(loading.load, name, self._config_file.path.parent))
            )
            path = loading.file_of(name)
            source.file = (path, stamp(path)) if path else None
            log.info("app loaded", app=name)
        except Exception as error:
            source.problem = _as_shown(explain(error), 2 * LONGEST_CAUSE)
            log.error("an app did not load", problem=source.problem, exception=_traceback_of(error.__cause__))
        finally:
            timer.cancel()
            source.is_importing = False
        self._rebuild()

    def _rebuild_if_there_are_tools(self) -> None:
        if any(each.kind == "tool" for app in self._apps() for each in app.handlers):
            self._rebuild()

    def _rebuild(self) -> None:
        earlier = self.catalog.clashes
        self.catalog = Catalog(self._apps(), (each.bridge for each in self._bridges.values() if each.has_settings))
        self.is_loading = any(each.is_loading for each in self._sources.values())
        self.lacks_an_app = any(not each.app for each in self._sources.values())
        for app, clashes in self.catalog.clashes.items():
            if clashes != earlier.get(app):
                log.error("an app's names clash", problem=" | ".join(clashes))
        self.changed.fire()


def summary_of(app: App) -> str:
    """Returns what an app adds, such as "tools: pods; commands: /restart"."""
    parts = []
    headings = {"tool": "tools", "command": "commands", "on_event": "filters", "on_outcome": "on outcomes"}
    for kind, heading in headings.items():
        names = [f"/{each.name}" if kind == "command" else each.name for each in app.handlers if each.kind == kind]
        if names:
            parts.append(f"{heading}: {', '.join(names)}")
    return "; ".join(parts) or "it has no handlers"


def _failed_with(error: BaseException) -> str:
    return f"failed: {_as_shown(explain(error))}{loading.place_of(error)}"


def _traceback_of(error: BaseException | None) -> str:
    return masked(shorten("".join(traceback.format_exception(error)), LONGEST_TRACEBACK)) if error else ""


def _as_shown(text: str, longest: int = LONGEST_CAUSE) -> str:
    """Returns an error's text as one short line, with credentials masked. An app's secrets are not known to the hub."""
    return one_line(masked(storable(shorten(text, longest))), longest)
