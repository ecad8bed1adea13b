"""A bridge as the hub holds it."""

from collections.abc import Mapping
from typing import Literal

from channelkit.access.access_file import AccessFile
from channelkit.access.policy import Policy
from channelkit.api.bridge import Bridge, Sends
from channelkit.api.errors import Misconfigured, Rejected
from channelkit.config.config_file import Config, ConfigFile
from channelkit.config.registry import read_approvers


class BridgeHandle:
    def __init__(self, name: str, config_file: ConfigFile, env: Mapping[str, str]) -> None:
        self.name = name
        self.env = env
        """The environment of the connection that started it, without its `.env`."""
        self.loaded: Bridge | None = None
        self.bound = False
        """Whether the bridge has had valid settings."""
        self.access: AccessFile | None = None
        self.phase: Literal["starting", "running", "failed"] = "starting"
        self.detail = ""
        self.reported = ""
        self.settings_problem = ""
        self._config_file = config_file
        self._config: Config | None = None

    @property
    def bridge(self) -> Bridge:
        if self.loaded is None or not self.bound:
            raise Rejected(f"the {self.name} bridge is not running: {self.detail}")
        return self.loaded

    @property
    def problem(self) -> str:
        if self.phase == "failed":
            return self.detail
        return self.reported or self.settings_problem or (self.access.problem if self.access else "")

    @property
    def state(self) -> str:
        return "degraded" if self.phase == "running" and self.problem else self.phase

    def has(self, ability: type) -> bool:
        return isinstance(self.loaded, ability)

    def policy(self) -> Policy:
        return self.access.current() if self.access else _NO_FILE

    def relays_prompts(self) -> bool:
        """Capabilities are fixed at the handshake, so a bridge whose settings may yet be mended counts."""
        return self.bridge.can_approve() if self.bound else self.has(Sends)

    def refresh_approvers(self) -> None:
        """Unlike other settings, approvers change at once and without restarting the bridge."""
        config = self._config_file.or_defaults()
        if self.bound and config is not self._config:
            self._config = config
            try:
                approvers = read_approvers(self.bridge, config)
            except Misconfigured:
                approvers = ()  # A list that cannot be read names nobody. The supervisor reports the mistake.
            self.bridge.settings = self.bridge.settings.model_copy(update={"approvers": approvers})


_NO_FILE = Policy.model_construct(dm_policy="allowlist")
