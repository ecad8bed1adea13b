"""A bridge as the core holds it: its instance, its access rules and its health."""

import asyncio
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from channelkit.access.access_file import AccessFile
from channelkit.access.policy import Policy
from channelkit.api.bridge import Bridge, Edits, Sends
from channelkit.api.errors import ChannelError, Misconfigured, Rejected
from channelkit.api.redaction import redact
from channelkit.clock import Clock, Signal
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile
from channelkit.config.env_file import bridge_environment, env_path
from channelkit.config.files import stamp
from channelkit.config.registry import LOCAL
from channelkit.config.revocations import Revocations, secrets_in
from channelkit.config.settings import Settings

MOST_PROBLEMS_SHOWN = 5
FAILING_CLOSED = "the earlier settings still apply, but nobody can approve until it is mended"
Phase = Literal["starting", "running", "failed", "removed"]


class _GoodSettings(NamedTuple):
    settings: Settings
    env: Mapping[str, str]
    secrets: Counter[str]
    """Whatever the files could have been giving as a secret at the time."""


class BridgeHandle:
    def __init__(self, name: str, config_file: ConfigFile, env: Mapping[str, str], clock: Clock) -> None:
        self.name = name
        self.env = env
        """The environment of the connection that started it, without its `.env`."""
        self.loaded: Bridge | None = None
        self.bound = False
        """Whether the bridge has had valid settings."""
        self.outdated = False
        self.access: AccessFile | None = None
        self.phase: Phase = "starting"
        self.detail = ""
        self.changed = Signal(clock)
        self.matching = asyncio.Lock()
        """Keeps messages in order while mention patterns run."""
        self._problems: dict[str, tuple[str, float]] = {}
        self._clock = clock
        self._config_file = config_file
        self._mistake = ""
        self._agrees_with: object = None
        self._last_good: _GoodSettings | None = None

    def enter(self, phase: Phase, detail: str | None = None) -> None:
        """What a bridge has reported lasts until it stops running."""
        self.phase, self.detail = phase, self.detail if detail is None else detail
        if phase != "running":
            self._problems.clear()
        self.changed.fire()

    def report(self, problem: str | None, *, topic: str = "", for_s: float | None = None) -> None:
        before, now = self.problem, self._clock.steady()
        self._problems = {key: each for key, each in self._problems.items() if key != topic and each[1] > now}
        if problem:
            self._problems[topic] = redact(problem), math.inf if for_s is None else now + for_s
        if self.problem != before:
            self.changed.fire()

    @property
    def bridge(self) -> Bridge:
        if self.loaded is None or not self.bound:
            raise Rejected(f"the {self.name} bridge is not running: {self.detail}")
        return self.loaded

    @property
    def running(self) -> Bridge:
        """For a request that cannot wait in the outbox."""
        if self.phase != "running":
            raise Rejected(f"the {self.name} bridge is not running: {self.detail or 'it is starting'}")
        return self.bridge

    @property
    def problem(self) -> str:
        if self.phase == "failed":
            return self.detail
        reported = [text for text, until in self._problems.values() if until > self._clock.steady()]
        if broken := self._mistake or (self.access.problem if self.access else ""):
            reported.append(f"{redact(broken)}; {FAILING_CLOSED}")
        listed = dict.fromkeys(reported)
        return " | ".join(list(listed)[-MOST_PROBLEMS_SHOWN:])

    @property
    def has_a_mistake(self) -> bool:
        """Whether one of its files was broken or unreadable when it was last read."""
        return bool(self._config_file.problem or self._mistake or (self.access and self.access.problem))

    @property
    def is_down(self) -> bool:
        return self.phase in ("failed", "removed")

    @property
    def state(self) -> str:
        return "degraded" if self.phase == "running" and self.problem else self.phase

    @property
    def is_for_people(self) -> bool:
        """A stream that programs read has neither an allowlist of accounts nor edits."""
        return self.has(Sends) and (self.access is not None or self.has(Edits))

    def has(self, ability: type) -> bool:
        return isinstance(self.loaded, ability)

    def policy(self) -> Policy:
        return self.access.current() if self.access else _NO_FILE

    def relays_prompts(self) -> bool:
        """Capabilities are fixed at the handshake, so a bridge whose settings may yet be mended counts."""
        return self.bridge.can_approve() if self.bound else self.has(Sends)

    def files(self) -> object:
        """Changes whenever config.toml or the bridge's `.env` does."""
        config = self._config_file
        return config.or_defaults(), config.problem, stamp(config.path), stamp(env_path(self.name, self.env))

    def bind(self, bridge: Bridge, *, first_start: bool) -> None:
        """Give it its settings. Only a first start may write any: later, what is missing has been taken away."""
        files = self.files()
        if first_start and not self._config_file.problem:
            registry.write_first_settings(bridge, self._config_file, self.env)
        bridge.settings, bridge.env, mistake = self._settings_now(bridge)
        if missing := bridge.first_settings():
            remedy = self._config_file.problem or f"add it, or run `channelkit setup {self.name}`"
            raise Misconfigured(f"config.toml lacks {self.name}.{next(iter(missing))}: {remedy}")
        self.bound, self.outdated, self._mistake = True, False, mistake
        self._agrees_with = None if mistake else files

    def review(self) -> None:
        """Compare its settings with the files. Approvers change at once; any other change makes it `outdated`."""
        if not self.bound or (files := self.files()) == self._agrees_with:
            return
        bridge = self.bridge
        settings, env, self._mistake = self._settings_now(bridge)
        bridge.settings = bridge.settings.model_copy(update={"approvers": settings.approvers})
        self.outdated = (settings, env) != (bridge.settings, bridge.env)
        # A mistake may be a failed read, which can pass with no change to the files.
        self._agrees_with = None if self._mistake else files

    def _settings_now(self, bridge: Bridge) -> tuple[Settings, Mapping[str, str], str]:
        """The settings and environment to run with, and any mistake in them.

        After a mistake, they are the last good ones, less the secrets that have since been removed or replaced.
        """
        self._config_file.or_defaults()  # This reads the file again if it has changed.
        written = self._config_file.as_written() if self._config_file.problem else None
        # A mistake under [hub] leaves no doubt about what a running bridge's own table says.
        is_usable = self.bound and written and written.has_only_known_tables and written.mentions(self.name)
        try:
            config = written if written and is_usable else self._config_file.current()
            settings, env = registry.resolve(bridge, config, self.env)
        except ChannelError as error:
            if not self.bound:
                raise
            return *self._last_good_less_revoked(bridge), str(error)
        if self._config_file.problem and self.bound and not is_usable:
            return *self._last_good_less_revoked(bridge), ""
        self._last_good = _GoodSettings(settings, env, secrets_in(config.document, env))
        return settings, env, ""

    def _last_good_less_revoked(self, bridge: Bridge) -> tuple[Settings, Mapping[str, str]]:
        good, written = self._last_good, self._config_file.as_written()
        if not good or not written:  # Nothing more can be learnt, so what was taken back stays so.
            return bridge.settings, bridge.env
        variables = good.env
        with suppress(ChannelError):
            variables = bridge_environment(self.name, self.env, skips_bad_lines=True)
        revocations = Revocations(good.secrets, secrets_in(written.document, variables), variables)
        return revocations.applied_to(good.settings, written.table(self.name)), good.env

    def doubt(self) -> str:
        """Why the rules that it runs under may not be the ones that the user last wrote."""
        self.review()
        self.policy()
        broken = self._config_file.problem or self._mistake or (self.access.problem if self.access else "")
        return redact(broken) or f"the {self.name} bridge is restarting with new settings" * self.outdated


class Bridges(dict[str, BridgeHandle]):
    """Every bridge that has been asked for, by name."""

    def __init__(self, config_file: ConfigFile, clock: Clock) -> None:
        self.changed = Signal(clock)
        self._config_file = config_file
        self._clock = clock
        local, bridge = self.add(LOCAL, {}), Bridge()
        bridge.name, bridge.settings = LOCAL, Settings.model_construct()
        local.loaded, local.bound, local.phase = bridge, True, "running"

    def add(self, name: str, env: Mapping[str, str]) -> BridgeHandle:
        handle = self[name] = BridgeHandle(name, self._config_file, env, self._clock)
        handle.changed.watchers.append(self.changed.fire)
        return handle

    def with_companions(self, names: Iterable[str]) -> list[BridgeHandle]:
        """Where a session that serves these may write and ask: on them, and where their alerts are answered."""
        served = [self[name] for name in names if name in self]
        reached = (name for each in served if each.bound for name in (each.name, *each.bridge.companions()))
        return [self[name] for name in dict.fromkeys(reached) if name in self]


_NO_FILE = Policy.model_construct(dm_policy="allowlist")
