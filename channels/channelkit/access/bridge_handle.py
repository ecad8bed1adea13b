"""What the hub knows about each bridge: its instance, its settings, its access rules and its health.

A user may edit a bridge's files while it runs. If an edit has a mistake, the bridge keeps its last good settings, but
nobody can approve through it, since the edit may have been meant to take someone's access away.
`BridgeHandle.config_error` says when that is so.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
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
from channelkit.config.tables import Settings

MOST_PROBLEMS_SHOWN = 5
FAILING_CLOSED = "the earlier settings still apply, but nobody can approve until it is fixed"
BridgePhase = Literal["starting", "running", "failed", "removed"]


class _GoodSettings(NamedTuple):
    """A bridge's settings and environment, as they were the last time that its files had no mistake."""

    settings: Settings
    env: Mapping[str, str]
    secrets: Counter[str]
    """Every value that those files could have been giving as a secret. See `config/revocations.py`."""


class _Problem(NamedTuple):
    """Something that `status` shows about a bridge, until a time and for as long as it is true."""

    text: str
    until: float
    is_still_true: Callable[[], bool]


class BridgeHandle:
    """The hub's record of one bridge. It stays the same object while the bridge fails, restarts and is reconfigured."""

    def __init__(self, name: str, config_file: ConfigFile, env: Mapping[str, str], clock: Clock) -> None:
        self.name = name
        self.env = env
        """The environment of the session or command that started the bridge. It does not include the bridge's
        `.env`.
        """
        self.loaded: Bridge | None = None
        """The bridge itself, once its class has been loaded."""
        self.has_settings = False
        """True once the bridge has been given valid settings."""
        self.outdated = False
        """True if its files have changed in a way that needs a restart, and it has not restarted yet."""
        self.access: AccessFile | None = None
        """Its access.json, if it uses one."""
        self.phase: BridgePhase = "starting"
        self.detail = ""
        """A line for `status`: what `connect` returned, or why the bridge failed."""
        self.changed = Signal(clock)
        self.matching = asyncio.Lock()
        """Held while mention patterns run in a thread, so that a later message cannot overtake an earlier one."""
        self._problems: dict[str, _Problem] = {}
        """What the bridge has reported, by topic."""
        self._clock = clock
        self._config_file = config_file
        self._mistake = ""
        """What is wrong with the bridge's own table or its `.env`, if anything is."""
        self._agrees_with: object = None
        """The value of `files()` at which the settings were last found to be good."""
        self._last_good: _GoodSettings | None = None

    def enter(self, phase: BridgePhase, detail: str | None = None) -> None:
        """Moves to another phase. The problems that the bridge has reported are cleared when it stops running."""
        self.phase = phase
        if detail is not None:
            self.detail = detail
        if phase != "running":
            self._problems.clear()
        self.changed.fire()

    def report(
        self,
        problem: str | None,
        *,
        topic: str = "",
        for_s: float | None = None,
        only_while: Callable[[], bool] = lambda: True,
    ) -> None:
        """Shows a problem in `status`, in place of any with the same topic. None only clears that one."""
        before = self.problem
        now = self._clock.steady()
        self._problems = {key: each for key, each in self._problems.items() if key != topic and each.until > now}
        if problem:
            self._problems[topic] = _Problem(redact(problem), math.inf if for_s is None else now + for_s, only_while)
        if self.problem != before:
            self.changed.fire()

    @property
    def bridge(self) -> Bridge:
        """The bridge, with its settings. It need not be running. Raises `Rejected` if it has never had settings."""
        if self.loaded is None or not self.has_settings:
            raise Rejected(f"the {self.name} bridge is not running: {self.detail}")
        return self.loaded

    @property
    def running(self) -> Bridge:
        """The bridge, for a request that cannot wait in the outbox. Raises `Rejected` unless it is running now."""
        if self.phase != "running":
            raise Rejected(f"the {self.name} bridge is not running: {self.detail or 'it is starting'}")
        return self.bridge

    @property
    def problem(self) -> str:
        """Whatever is wrong with the bridge, as one line for `status`."""
        if self.phase == "failed":
            return self.detail
        now = self._clock.steady()
        reported = [each.text for each in self._problems.values() if each.until > now and each.is_still_true()]
        broken = self._mistake or (self.access.problem if self.access else "")
        if broken:
            reported.append(f"{redact(broken)}; {FAILING_CLOSED}")
        listed = dict.fromkeys(reported)
        return " | ".join(list(listed)[-MOST_PROBLEMS_SHOWN:])

    @property
    def has_a_mistake(self) -> bool:
        """True if one of its files had a mistake, or could not be read, when it was last looked at."""
        return bool(self._config_file.problem or self._mistake or (self.access and self.access.problem))

    @property
    def is_down(self) -> bool:
        return self.phase in ("failed", "removed")

    @property
    def state(self) -> str:
        return "degraded" if self.phase == "running" and self.problem else self.phase

    @property
    def is_for_people(self) -> bool:
        """True if people read what the bridge sends. A stream for programs has neither an access.json nor edits."""
        return self.has(Sends) and (self.access is not None or self.has(Edits))

    def has(self, ability: type) -> bool:
        """Returns whether the bridge has an optional ability, such as `Sends`."""
        return isinstance(self.loaded, ability)

    def policy(self) -> Policy:
        return self.access.current() if self.access else _NO_FILE

    def relays_prompts(self) -> bool:
        """Returns whether to tell Claude Code that this bridge relays permission prompts.

        That cannot be changed after the MCP handshake. So a bridge with no valid settings counts too, since the user
        may yet repair them.
        """
        return self.bridge.can_approve() if self.has_settings else self.has(Sends)

    def files(self) -> object:
        """Returns a value that changes whenever config.toml or the bridge's `.env` does."""
        config = self._config_file
        return config.or_defaults(), config.problem, stamp(config.path), stamp(env_path(self.name, self.env))

    def bind(self, bridge: Bridge, *, first_start: bool) -> None:
        """Gives the bridge its settings and environment. Raises `Misconfigured` if it has no usable ones.

        Only a first start may write a generated setting, such as a token. If one is missing later, the user has removed
        it.
        """
        files = self.files()
        if first_start and not self._config_file.problem:
            registry.write_first_settings(bridge, self._config_file, self.env)
        bridge.settings, bridge.env, mistake = self._settings_now(bridge)
        missing = bridge.first_settings()
        if missing:
            remedy = self._config_file.problem or f"add it, or run `channelkit setup {self.name}`"
            raise Misconfigured(f"config.toml lacks {self.name}.{next(iter(missing))}: {remedy}")
        self.has_settings = True
        self.outdated = False
        self._mistake = mistake
        self._agrees_with = None if mistake else files

    def review(self) -> None:
        """Compares the bridge's settings with its files. A change of approvers applies at once, and any other change
        makes the bridge `outdated`.
        """
        if not self.has_settings:
            return
        files = self.files()
        if files == self._agrees_with:
            return
        bridge = self.bridge
        settings, env, self._mistake = self._settings_now(bridge)
        bridge.settings = bridge.settings.model_copy(update={"approvers": settings.approvers})
        self.outdated = (settings, env) != (bridge.settings, bridge.env)
        # The mistake may be only a failed read, which can pass with no change to the files. So they are read again next
        # time.
        self._agrees_with = None if self._mistake else files

    def _settings_now(self, bridge: Bridge) -> tuple[Settings, Mapping[str, str], str]:
        """Returns the settings and environment to run with, and the text of any mistake in them.

        After a mistake, they are the last good ones, less any secret that the user has since removed or replaced.
        """
        self._config_file.or_defaults()  # This reads the file again if it has changed.
        written = self._config_file.as_written() if self._config_file.problem else None
        # If the mistake in config.toml is under [hub], a running bridge's own table can still be trusted.
        is_usable = self.has_settings and written and written.has_only_known_tables and written.mentions(self.name)
        try:
            config = written if written and is_usable else self._config_file.current()
            settings, env = registry.resolve(bridge, config, self.env)
        except ChannelError as error:
            if not self.has_settings:
                raise
            return *self._last_good_less_revoked(bridge), str(error)
        if self._config_file.problem and self.has_settings and not is_usable:
            return *self._last_good_less_revoked(bridge), ""
        self._last_good = _GoodSettings(settings, env, secrets_in(config.document, env))
        return settings, env, ""

    def _last_good_less_revoked(self, bridge: Bridge) -> tuple[Settings, Mapping[str, str]]:
        """Returns the last good settings and environment, without the secrets that are no longer in the files."""
        good = self._last_good
        written = self._config_file.as_written()
        # Nothing can be learnt from the file, so the settings stay as they are, with whatever was revoked earlier.
        if not good or not written:
            return bridge.settings, bridge.env
        variables = good.env
        with suppress(ChannelError):
            variables = bridge_environment(self.name, self.env, skips_bad_lines=True)
        revocations = Revocations(good.secrets, secrets_in(written.document, variables), variables)
        return revocations.applied_to(good.settings, written.table(self.name)), good.env

    def config_error(self) -> str:
        """Returns why the bridge may not be running under the rules that the user last wrote, or an empty string.

        Nobody can approve through the bridge while there is such a reason.
        """
        self.review()
        self.policy()  # This reads access.json again if it has changed.
        broken = self._config_file.problem or self._mistake or (self.access.problem if self.access else "")
        if broken:
            return redact(broken)
        return f"the {self.name} bridge is restarting with new settings" if self.outdated else ""


class Bridges(dict[str, BridgeHandle]):
    """The handle of every bridge that has been asked for, by name.

    It always has the `local` bridge, which stands for `channelkit send` and for the hub itself.
    """

    def __init__(self, config_file: ConfigFile, clock: Clock) -> None:
        self.changed = Signal(clock)
        self._config_file = config_file
        self._clock = clock
        local = self.add(LOCAL, {})
        bridge = Bridge()
        bridge.name = LOCAL
        bridge.settings = Settings.model_construct()
        local.loaded = bridge
        local.has_settings = True
        local.phase = "running"

    def add(self, name: str, env: Mapping[str, str]) -> BridgeHandle:
        handle = self[name] = BridgeHandle(name, self._config_file, env, self._clock)
        handle.changed.watchers.append(self.changed.fire)
        return handle

    def with_companions(self, names: Iterable[str]) -> list[BridgeHandle]:
        """Returns the named bridges, and the bridges on which their alerts are answered.

        These are all the bridges on which a session that serves the named ones may reply or ask for approval.
        """
        served = [self[name] for name in names if name in self]
        reached = (name for each in served if each.has_settings for name in (each.name, *each.bridge.companions()))
        return [self[name] for name in dict.fromkeys(reached) if name in self]


_NO_FILE = Policy.model_construct(dm_policy="allowlist")
