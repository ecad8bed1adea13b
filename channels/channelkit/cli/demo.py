"""`channelkit demo`, which lets someone try channelkit without Claude Code.

It runs the real hub and bridges in a temporary state folder. `testing/stand_in.py` plays Claude. With no
arguments, the demo also tells the story in `testing/failed_build.py`, and prints little more than the link to it.
"""

import asyncio
import inspect
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click
import tomlkit

from channelkit.api.app import App
from channelkit.api.bridge import Bridge, HasPage, IssuesTokens
from channelkit.api.errors import ChannelError, Misconfigured
from channelkit.api.messages import Event
from channelkit.apps import loading
from channelkit.apps.host import AppHost
from channelkit.cli import local_state
from channelkit.cli.access_lists import BridgeAccess
from channelkit.cli.project_server import this_program
from channelkit.cli.terminal import say
from channelkit.config import registry
from channelkit.config.config_file import Config, ConfigFile, is_installed, merge
from channelkit.config.files import replace_text
from channelkit.ipc.locations import PRIVATE_IN_BRIDGE_FOLDER, bridge_folder, bridge_variable, private_folder

if TYPE_CHECKING:
    from channelkit.hub.hub import Hub
    from channelkit.testing.failed_build import FailedBuild

LABEL = "[stand-in, not Claude]"


@click.command()
@click.argument("names", nargs=-1, metavar="[BRIDGE | MODULE:CLASS | MODULE:APP]...")
@click.option("--allow", "senders", multiple=True, metavar="ID", help="A sender who may chat and approve in the demo.")
def command(names: tuple[str, ...] = (), senders: tuple[str, ...] = ()) -> None:
    """Try the real hub, bridges and apps with a scripted stand-in for Claude. Nothing is kept."""
    from channelkit.testing.failed_build import FailedBuild

    story = None if names or senders else FailedBuild(LABEL)
    real = ConfigFile(local_state.home()).or_defaults()
    if any(":" in name or real.factory(name) for name in names):
        sys.path += [os.getcwd(), str(local_state.home())]
    found = {name: _app_at(name, real) for name in names}
    bridges = [name for name, app in found.items() if not app]
    with tempfile.TemporaryDirectory(prefix="channelkit-demo-") as folder:
        chosen = _prepare(Path(folder), real, bridges, senders, story)
        asyncio.run(_run(Path(folder), chosen, [app for app in found.values() if app], story))


def _app_at(name: str, real: Config) -> App | None:
    """Returns the app that an argument such as `ops:app` stands for, or None if it stands for a bridge."""
    if ":" not in name:
        module = name.removesuffix(".py")
        if Path(f"{module}.py").is_file() and not is_installed(name) and not real.factory(name):
            raise Misconfigured(f"name the app or the bridge in {module}.py, such as `channelkit demo {module}:app`")
        return None
    try:
        found = loading.find(name, Path.cwd())
    except Misconfigured as error:
        raise Misconfigured(f"{name} could not be loaded: {error}") from None
    if not isinstance(found, App) and (not callable(found) or inspect.iscoroutinefunction(found)):
        raise Misconfigured(f"{name} is neither a channelkit.App nor a Bridge")
    return found if isinstance(found, App) else None


def _prepare(
    folder: Path, real: Config, names: list[str], senders: tuple[str, ...], story: "FailedBuild | None"
) -> list[str]:
    """Points this process at a temporary state folder, and writes its config.toml. Returns the bridges to run.

    A bridge that the user has named keeps its real settings.
    """
    config_file = ConfigFile(folder)
    os.environ["CHANNELKIT_HOME"] = str(folder)
    tables = {}
    for given in Config().chosen(names):
        name = registry.default_name(registry.instantiate(given)) if ":" in given else given
        factory = given if ":" in given else real.factory(name)
        tables[name] = real.table(name) if names else {}
        if factory:
            tables[name]["factory"] = factory
    document = tomlkit.document()
    merge(document, {"bridges": tables})
    if story:
        merge(document, story.config())
    replace_text(config_file.path, tomlkit.dumps(document))
    chosen = list(tables)
    for bridge in local_state.ready_bridges(config_file, chosen):
        _move_off_busy_port(bridge, config_file)
        _give_page_its_own_token(bridge, config_file)
        # `--allow` must not change the real access.json. So the bridge gets a temporary folder, and its real variables
        # are kept.
        if senders and bridge.access_file:
            # Keys belong with the real token. With new ones, the demo could spoil the bot's encryption for good.
            keys = Path(bridge_folder(bridge.name, bridge.env), PRIVATE_IN_BRIDGE_FOLDER)
            Path(private_folder(folder / bridge.name), PRIVATE_IN_BRIDGE_FOLDER).symlink_to(keys)
            os.environ.update(bridge.env)
            os.environ[bridge_variable(bridge.name, "STATE_DIR")] = str(folder / bridge.name)
        access = BridgeAccess(bridge, config_file)
        for sender in senders:
            if bridge.access_file:
                access.allow(sender)
            access.set_approver(sender, True)
    return chosen


def _give_page_its_own_token(bridge: Bridge, config_file: ConfigFile) -> None:
    """Gives a web page a token for the demo alone. With the real one, the demo's link would also open the real hub."""
    if isinstance(bridge, HasPage) and isinstance(bridge, IssuesTokens):
        changes: dict[str, object] = {}
        for sender in bridge.trusted_senders():
            changes |= bridge.with_token(sender, secrets.token_urlsafe(24))
        config_file.update(bridge.name, lambda _: changes)


def _move_off_busy_port(bridge: Bridge, config_file: ConfigFile) -> None:
    """Moves a bridge to a free port if its own is taken, as it is while the user's real hub runs."""
    from channelkit.testing import free_port

    port = getattr(bridge.settings, "port", 0)
    if port:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            config_file.update(bridge.name, lambda _: {"port": free_port()})


def _reporter() -> App:
    """Returns an app that says when a filter has dropped an event, since the stand-in never sees that event."""
    app = App("channelkit-demo")

    @app.on_outcome
    def say_if_dropped(event: Event) -> None:
        if event.outcome == "dropped":
            say(f"An event from {event.user} on {event.bridge} did not reach Claude: {event.why.rpartition(';')[0]}.\n")

    return app


def _report_problems_of(apps: AppHost) -> None:
    """Prints each problem of an app, now and whenever there is a new one."""
    said: set[str] = set()

    def say_what_is_new() -> None:
        for problem in apps.problems():
            if problem not in said:
                said.add(problem)
                say(f"{problem}\n")

    say_what_is_new()
    apps.changed.watchers.append(say_what_is_new)


def _introduce_story(story: "FailedBuild", page: Bridge, folder: Path) -> None:
    """Prints the one link that the user needs."""
    # The link in the welcome lasts a day. The one from `page()` would expire within minutes.
    link = re.findall(r"https?://\S+", page.welcome())[0]
    # The chat shows the alert, the card and the answer one below the other.
    link = link.replace("#", "?chat#", 1)
    program = "channelkit" if shutil.which("channelkit") else shlex.join(this_program())
    variables = f"CHANNELKIT_HOME={shlex.quote(str(folder))}"
    port_variable = bridge_variable(page.name, "PORT")
    if os.environ.get(port_variable):  # The terminal in which the user runs the command may not have it.
        variables += f" {port_variable}={shlex.quote(os.environ[port_variable])}"
    say("A build has failed, and a fix is waiting for your approval. Open this link:\n")
    say(f"  {link}\n")
    say("This is channelkit itself, but a script plays Claude. It runs nothing, and nothing is kept.")
    say(f"The link works once. For another: {variables} {program} open")
    say(f"Afterwards, send an alert of your own: {story.curl_line()}")


async def _introduce_bridges_and_apps(hub: "Hub", chosen: list[str], folder: Path) -> None:
    """Prints how to try each bridge and each app, or why it did not start."""
    from channelkit.testing.stand_in import how_to_try

    handles = [hub.bridges[name] for name in chosen]
    say("This is the real hub, in a temporary folder. Claude is played by a script that runs nothing.\n")
    for handle in handles:
        if handle.phase == "failed":
            say(f"{handle.name} did not start: {handle.detail}\n")
        elif welcome := handle.bridge.welcome():
            say(f"{welcome}\n")
    if all(handle.phase == "failed" for handle in handles):
        raise ChannelError("no bridge started")
    await hub.apps.loaded()
    for line in how_to_try(hub.apps.catalog):
        say(line)
    _report_problems_of(hub.apps)
    say(f"Other commands, such as `status` and `audit`, see it with CHANNELKIT_HOME={shlex.quote(str(folder))}")


async def _run(folder: Path, chosen: list[str], apps: list[App], story: "FailedBuild | None") -> None:
    from channelkit.clock import Clock
    from channelkit.hub import logs
    from channelkit.hub.hub import Hub
    from channelkit.ipc.lock import claim
    from channelkit.testing.host import FakeHost
    from channelkit.testing.stand_in import play
    from channelkit.testing.waiting import until

    logs.configure(folder / "logs", "info", to_stderr=False)
    held = claim(str(folder), guest=True)
    assert held
    hub = Hub(folder, ConfigFile(folder), dict(os.environ), Clock(), resident=True)
    hub.apps.add(*apps, *([_reporter()] if apps else []))
    interrupted = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, interrupted.set)
    serving = asyncio.create_task(hub.serve(held, lingers=False))
    # Every screen of the page shows the session's name, so that is where the story says who plays Claude.
    session = "scripted-demo" if story else "demo"
    serve = [sys.executable, "-P", "-m", "channelkit", "serve", *chosen, "--name", session]
    host = FakeHost(serve, env=os.environ, cwd=folder, transcript=False, hooks=True)
    try:
        await host.start()
        handles = [hub.bridges[name] for name in chosen]
        await hub.bridges.changed.until(lambda: all(handle.phase != "starting" for handle in handles), 30)
        if story and all(handle.phase == "running" for handle in handles):
            await story.begin()
            # A new session gets no events for two seconds. The card should be there when the link is opened.
            await until(lambda: host.events or interrupted.is_set() or serving.done())
            _introduce_story(story, hub.bridges["fakechat"].bridge, folder)
        else:
            story = None
            await _introduce_bridges_and_apps(hub, chosen, folder)
        say("Press Ctrl-C to end the demo.\n")
        # The story is told on the page, so the terminal stays quiet and keeps the link in view.
        narrate = (lambda _: None) if story else say
        playing = asyncio.create_task(play(host, hub.apps.catalog.tools, LABEL, narrate, story))
        await asyncio.wait(
            [serving, playing, asyncio.create_task(interrupted.wait())], return_when=asyncio.FIRST_COMPLETED
        )
        playing.cancel()
    finally:
        await host.close()
        hub.leave("stopped")
        await serving
        held.release()
