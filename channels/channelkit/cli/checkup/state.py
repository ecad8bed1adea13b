"""`doctor`'s checks of channelkit itself: config.toml, the modes of its files, the hub, and the stored events."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from channelkit.api.errors import ChannelError
from channelkit.api.guide import Finding
from channelkit.cli import local_state
from channelkit.clock import span
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile
from channelkit.delivery.waits import NO_HUB
from channelkit.ipc.locations import bridge_folder
from channelkit.store import schema
from channelkit.store.events import NOT_MISSED
from channelkit.store.store import Store
from channelkit.store.upgrade_copies import NoRoomToUpgrade

STUCK_S = 60
RECENT_S = 86400


def configuration(config_file: ConfigFile) -> Iterator[Finding]:
    mistakes = registry.mistakes(config_file)
    for mistake in mistakes:
        yield Finding("problem", mistake, f"Edit {config_file.path}")
    if not mistakes:
        yield Finding(
            "ok", f"{config_file.path} is valid" if config_file.path.exists() else "no config.toml: the defaults apply"
        )


def file_modes(home: Path, bridges: Sequence[str]) -> Iterator[Finding]:
    """Checks that other users can neither read a file with secrets, nor change one that decides who has access."""
    folders = [Path(bridge_folder(name, os.environ)) for name in bridges]
    secret = [home / "config.toml", home / schema.FILE_NAME, *(folder / ".env" for folder in folders)]
    gates = [home, *folders, *(folder / "access.json" for folder in folders)]
    exposed = [(path, "read") for path in secret if path.exists() and path.stat().st_mode & 0o077]
    exposed += [(path, "change") for path in gates if path.exists() and path.stat().st_mode & 0o022]
    for path, verb in exposed:
        yield Finding("problem", f"other users can {verb} {path}", f"chmod {700 if path.is_dir() else 600} {path}")
    if not exposed:
        yield Finding("ok", "the state files are private")


def hub(status: Mapping[str, Any], configured: Sequence[str], *, has_projects: bool) -> Iterator[Finding]:
    """Checks that a hub runs, with the `configured` bridges. With projects that have tasks, it must also stay."""
    for folder in local_state.standalone_folders():
        yield Finding("ok", f"{folder.name} runs standalone: CHANNELKIT_HOME={folder} channelkit status")
    running = status["hub"]
    if not running:
        yield Finding(
            "warning",
            "no hub is running, so nothing is being received",
            "A session starts one: `channelkit start`. To receive all the time: `channelkit service install`",
        )
        return
    yield Finding("ok", f"the hub is running (pid {running['pid']})")
    leaves = running["leaves"]
    if leaves and has_projects:
        yield Finding("warning", leaves, "Tasks need it to keep running: `channelkit service install`")
    elif leaves:
        yield Finding("ok", leaves)
    started = {bridge["name"] for bridge in status["bridges"]}
    for name in configured:
        if name not in started:
            yield Finding(
                "warning",
                f"the hub has not started {name}, so nothing is received there",
                "Open Claude Code in a project that uses it. To receive all the time: `channelkit service install`",
            )
    problem = running["problem"].partition(" | ")[0]
    if problem.startswith("the database cannot be used"):
        yield Finding("problem", problem, f"Free space on the disk that holds {local_state.home()}")


def stored_events(status: Mapping[str, Any]) -> Iterator[Finding]:
    yield from (Finding("problem", report) for report in local_state.rescue_reports())
    findings = [Finding(_level(each), each["text"], each["remedy"]) for each in status.get("waiting", ())]
    try:
        schema.check_pages(local_state.database())
        with local_state.reading() as store:
            if store:
                findings += _stuck(store, has_hub=bool(status["hub"]))
                schema.check_room_to_upgrade(local_state.database())
    except NoRoomToUpgrade as error:
        findings.append(Finding("problem", str(error)))
    except ChannelError as error:
        findings.append(Finding("problem", str(error), "Stop the hub before you move or restore the database"))
    yield from findings or [Finding("ok", "no event is stuck")]
    yield from (Finding("warning", each["text"], each["remedy"]) for each in status.get("refused", ()))


def _level(cause: Mapping[str, Any]) -> Literal["ok", "warning", "problem"]:
    """Returns how serious a wait is. Waiting for a turn to end is normal, and any other wait is a problem after a
    minute.
    """
    if cause["kind"] == "busy":
        return "ok"
    return "problem" if time.time() - datetime.fromisoformat(cause["since"]).timestamp() > STUCK_S else "warning"


def _stuck(store: Store, *, has_hub: bool) -> Iterator[Finding]:
    """Finds the events that will not reach Claude, and the messages that could not be sent.

    A running hub explains waiting events itself, so those are reported here only if there is no hub.
    """
    counts = store.events.counts()
    counts["expired"] -= sum(count for outcome, count in store.events.outcome_counts().items() if outcome in NOT_MISSED)
    now = store.clock.steady()
    heads = [] if has_hub else store.events.lane_heads("stored") + store.events.lane_heads("pushed")
    waited_s = now - min((head.queued_at for head in heads), default=now)
    if waited_s > STUCK_S:
        names = {f"{head.bridge} for the session {head.addressed}" if head.addressed else head.bridge for head in heads}
        sources = ", ".join(sorted(names))
        text = f"{counts['stored'] + counts['pushed']:,} waiting from {sources} for {span(waited_s)}: {NO_HUB.reason}"
        yield Finding("problem", text, NO_HUB.remedy)
    for state in ("unconfirmed", "expired"):
        if counts[state]:
            remedy = f"See `channelkit events list --state {state}`, then `channelkit events replay ID`"
            yield Finding("warning", f"{counts[state]:,} event(s) are {state}, and will not be pushed again", remedy)
    for row in store.outbox.send_problems(failed_since=now - RECENT_S):
        fate = "are waiting to be retried" if row.state == "queued" else "could not be sent"
        yield Finding(
            "warning",
            f"{row.count} {row.bridge} message(s) {fate}: {row.problem}",
            "See logs/hub.log in the state folder",
        )
