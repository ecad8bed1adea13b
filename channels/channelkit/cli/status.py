"""`channelkit status`, which prints the state of the hub, its bridges, its sessions and its events."""

from datetime import datetime
from typing import Any

import click

from channelkit.api.errors import ChannelError
from channelkit.cli import local_state
from channelkit.cli.hub_client import HubClient
from channelkit.cli.terminal import print_json, say, table
from channelkit.clock import moment
from channelkit.notices import refusals
from channelkit.store.events import NOT_MISSED
from channelkit.store.retention import AGED_OUT_COUNTED_DAYS

_COUNTED = {
    "open_incidents": "Open incidents",
    "open_prompts": "Open prompts",
    "queued_messages": "Messages waiting to be sent",
}


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(as_json: bool) -> None:
    """Show the hub, its bridges and its sessions."""
    status = current()
    if as_json:
        print_json(status)
        return
    hub = status["hub"]
    say(f"Hub: running (pid {hub['pid']})" if hub else "Hub: not running. A session starts it, or `channelkit hub`.")
    leaves = hub["leaves"] if hub else "Until then, alerts are refused."
    if leaves:
        say(leaves)
    problem = hub["problem"] if hub else status["problem"]
    if problem:
        say(f"Problem: {problem}")
    if hub:
        say("Bridges:" if status["bridges"] else "Bridges: none")
        table([(each["name"], each["state"], each["detail"]) for each in status["bridges"]], indent="  ")
        if status["apps"]:
            say("Apps:")
            table([(each["name"], each["state"], each["detail"]) for each in status["apps"]], indent="  ")
        say("Sessions:" if status["sessions"] else "Sessions: none")
        rows = [(each["name"], each["state"], each["cwd"], _notes(each), each["detail"]) for each in status["sessions"]]
        table(rows, indent="  ")
        if any(each["permission_mode"] == "auto" for each in status["sessions"]):
            say("Auto mode decides most calls itself. For prompts, start with `-- --permission-mode default`.")
    for each in status.get("projects", ()):
        say("Tasks of {name}: ${spent_usd:.2f} of ${budget_usd:.2f} today. {problem}".format(**each).strip())
    say(f"Events: {_event_counts(status)}")
    aged_out = status.get("aged_out")
    if aged_out:
        when = f"in the last {AGED_OUT_COUNTED_DAYS} days"
        say(f"  {aged_out:,} that Claude never saw grew older than hub.keep_days, and were deleted {when}")
    _say_what_needs_attention(status)
    for folder in local_state.standalone_folders():
        say(f"{folder.name} runs standalone: CHANNELKIT_HOME={folder} channelkit status")
    for key, words in _COUNTED.items():
        if status.get(key):
            say(f"{words}: {status[key]}")


def _say_what_needs_attention(status: dict[str, Any]) -> None:
    for each in (*status.get("waiting", ()), *status.get("refused", ())):
        say(f"  {each['text']}; {each['remedy']}")
    for each in status.get("renamed", ()):
        say(f"{each['text']}; {each['remedy']}.")
    for each in status.get("to_confirm", ()):
        say(each["text"])
        say(f"  {each['link']}")


def _event_counts(status: dict[str, Any]) -> str:
    # An event that Claude did not need to see has the state `expired` too, but is no sign of trouble.
    not_missed = {outcome: status.get("outcomes", {}).get(outcome, 0) for outcome in NOT_MISSED}
    counts = status["events"] | not_missed
    counts["expired"] = counts.get("expired", 0) - sum(not_missed.values())
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count) or "none"


def _notes(session: dict[str, Any]) -> str:
    notes = []
    if session["worker"]:
        notes.append("a worker")
    if session["doing"]:
        notes.append(f"{session['doing']} since {moment(datetime.fromisoformat(session['doing_since']).timestamp())}")
    if session["permission_mode"]:
        notes.append(f"{session['permission_mode']} mode")
    if session["away"]:
        notes.append(f"away: {session['away']}")
    return ", ".join(notes)


def current() -> dict[str, Any]:
    """Returns the hub's status. With no hub running, it has only what the files show, and lacks keys such as
    `waiting`.
    """
    client = HubClient.if_running()
    if client:
        with client:
            return client.ask("status")
    status: dict[str, Any] = {"hub": None, "bridges": [], "apps": [], "sessions": [], "events": {}, "problem": ""}
    try:
        with local_state.reading() as store:
            status["events"] = store.events.counts() if store else {}
            status["outcomes"] = store.events.outcome_counts() if store else {}
            status["open_incidents"] = store.incidents.count_unresolved() if store else 0
            status["refused"] = refusals.as_stored(store) if store else []
        status["problem"] = " | ".join(local_state.rescue_reports())
        local_state.checked_config()
    except ChannelError as error:
        status["problem"] = str(error)
    return status
