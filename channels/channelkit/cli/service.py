"""`channelkit service`, which keeps the hub running all the time, under systemd or launchd.

Without the service, a hub runs only while a session is open and for a while after that.
"""

import contextlib
import hashlib
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

import click

from channelkit.api.errors import ChannelError, Misconfigured, Unavailable
from channelkit.cli import local_state, service_managers
from channelkit.cli.hub_client import START_TIMEOUT_S, HubClient
from channelkit.cli.terminal import say
from channelkit.clock import span
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile
from channelkit.config.env_file import env_path
from channelkit.config.files import read_text, replace_text
from channelkit.ipc.locations import UMASK_VARIABLE, bridge_folder, bridge_variable, claude_folder, home_folder

_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY")


@click.group()
def command() -> None:
    """Keep the hub running, under systemd (user) or launchd."""


@command.command()
def install() -> None:
    """Start the hub now and at each login. It takes over from a hub that is running."""
    config_file = local_state.checked_config()
    manager = _manager()
    names = config_file.current().chosen()
    env = _locations(names)
    earlier_hub = _hub_pid()
    _define(manager, manager.definition([sys.executable, "-P", "-m", "channelkit", "hub", "--takeover"], env))
    deadline = time.monotonic() + START_TIMEOUT_S
    while (pid := _hub_pid()) in (None, earlier_hub):
        if time.monotonic() > deadline:
            raise Unavailable(f"the service is installed, but its hub has not started; see {manager.output}")
        time.sleep(0.05)
    say(f"Installed {manager.path}\nThe hub is running (pid {pid}) for: {', '.join(names)}.\n{manager.advice}")
    for name in names:
        for warning in _left_in_the_shell(name, config_file, env):
            say(f"Warning: {warning}")


@command.command()
def uninstall() -> None:
    """Stop the service and remove it. Settings and stored events are kept."""
    manager = _manager()
    if not manager.path.exists():
        say(f"No service is installed for {local_state.home()}.")
        return
    manager.remove()
    say(f"Removed {manager.path}\nFrom now on, a session starts the hub when it needs one.")


def installed() -> service_managers.ServiceManager | None:
    """Returns the service manager if the service is installed for this state folder, and otherwise None."""
    with contextlib.suppress(Misconfigured):
        manager = _manager()
        return manager if manager.path.exists() else None
    return None


def offer(wanted: bool | None, linger_s: float) -> None:
    """Offers to install the service, at the end of `channelkit setup`. `wanted` is the flag `--service`, if it was
    given.
    """
    if installed() and not wanted:
        return
    say(f"\nchannelkit runs only while Claude Code is open, and for {span(linger_s)} afterwards.")
    say("At other times, alerts are refused, and chats go unanswered.")
    if wanted is None and sys.stdin.isatty() and service_managers.is_available():
        wanted = click.confirm("Keep it running, as a service that starts at each login?", False)
    if wanted:
        click.get_current_context().invoke(install)
    else:
        say("To keep it running: channelkit service install")


def _manager() -> service_managers.ServiceManager:
    """Returns the manager of this state folder's service. Each state folder has its own hub, and so its own service."""
    home = os.path.realpath(local_state.home())
    usual = home == os.path.realpath(home_folder({}))
    name = "channelkit" if usual else f"channelkit-{hashlib.sha256(os.fsencode(home)).hexdigest()[:8]}"
    return service_managers.find(name)


def _define(manager: service_managers.ServiceManager, definition: str) -> None:
    """Writes the service's file, and starts the service.

    If it cannot be started, the file is put back as it was, so that it is not tried again at the next login.
    """
    earlier = read_text(manager.path)
    manager.path.parent.mkdir(parents=True, exist_ok=True)
    replace_text(manager.path, definition)
    try:
        manager.load()
    except ChannelError:
        if earlier is None:
            manager.path.unlink()
        else:
            replace_text(manager.path, earlier)
        raise


def _locations(bridges: Sequence[str]) -> dict[str, str]:
    """Returns the service's whole environment. Other programs can read that, so it has no secret."""
    env = {"CHANNELKIT_HOME": home_folder(os.environ), "CLAUDE_CONFIG_DIR": claude_folder(os.environ)}
    folders = {bridge_variable(name, "STATE_DIR"): bridge_folder(name, os.environ) for name in bridges}
    # The commands of tasks should find the user's programs, and make files as the user's own commands do.
    env["PATH"] = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    umask = os.umask(0o077)
    os.umask(umask)
    env[UMASK_VARIABLE] = f"{umask:04o}"
    return env | {variable: folder for variable, folder in folders.items() if os.environ.get(variable)}


def _hub_pid() -> int | None:
    client = HubClient.if_running(any_version=True)
    if not client:
        return None
    with client:
        try:
            return int(client.ask("status")["hub"]["pid"])
        except Unavailable:  # The hub is leaving, to let the service take over.
            return None


def _left_in_the_shell(name: str, config_file: ConfigFile, env: Mapping[str, str]) -> Iterator[str]:
    """Yields a warning for whatever makes a bridge work in this terminal, and would be missing under the service."""
    try:
        bridge = registry.create(name, config_file)
    except ChannelError as error:
        yield f"{name} will not start: {error}"
        return
    remedy = f"The service reads variables from {env_path(name, env)}."
    try:
        _, given = registry.resolve(bridge, config_file.current(), env)
    except ChannelError as error:
        yield f"{name} will not start: {error}. {remedy}"
        return
    wanted = (*bridge.credentials, *(_PROXY_VARIABLES if bridge.credentials else ()))
    for variable, value in sorted(os.environ.items()):
        matters = variable.upper() in wanted or variable.startswith(bridge_variable(name, ""))
        if matters and value and given.get(variable) != value and variable not in env:
            yield f"{name} will not get {variable} from this shell. {remedy}"
