"""`doctor --probe`, which sends one harmless event through a live session, and reports how far it gets."""

from collections.abc import Iterator

from channelkit.api.guide import Finding
from channelkit.cli.checkup.claude_code import SessionReports
from channelkit.cli.hub_client import HubClient

TEXT = "This is a test from `channelkit doctor --probe`. Call reply with the text ok, and do nothing else."
_LATER_STATES = {"pushed": ["pushed", "seen", "answered"], "seen": ["seen", "answered"], "answered": ["answered"]}
_REACHED = {"pushed": "was pushed to the session", "seen": "entered a turn", "answered": "was answered"}


def probe(sessions: SessionReports, timeout_s: float) -> Iterator[Finding]:
    live = sorted((each for each in sessions if each["state"] != "not_enabled"), key=lambda each: each["state"])
    client = HubClient.if_running() if live else None
    if not client:
        yield Finding("problem", "no session is listening, so nothing was sent", "Run `channelkit start` first")
        return
    with client:
        event_id = client.ask("send", text=TEXT, meta={"event": "probe"}, session=live[0]["name"])["event_id"]
        yield Finding("ok", f"{event_id} was stored for the session {live[0]['name']}")
        try:
            for step, states in _LATER_STATES.items():
                event = client.ask("wait", event_id=event_id, states=states, timeout_s=timeout_s)
                if event["state"] not in states:
                    yield _stalled(step, event["queued"], timeout_s)
                    return
                yield Finding("ok", f"it {_REACHED[step]}")
        finally:
            # Otherwise an event that was never read would go to some later session.
            client.ask("withdraw", event_id=event_id)


def _stalled(step: str, queued: bool, timeout_s: float) -> Finding:
    """Explains why the event did not reach this step."""
    if step == "pushed":
        return Finding("problem", f"it was not pushed in {timeout_s:g} s", "The session is not reading: restart it")
    if step == "answered":
        return Finding("warning", "Claude did not reply", "Look at the terminal: `reply` may be waiting for permission")
    if queued:
        return Finding(
            "warning",
            "the channel is on, but the session is busy and holds it in its queue",
            "Try again after the turn",
        )
    return Finding(
        "problem",
        f"the session showed no sign of it in {timeout_s:g} s, so Claude Code is most likely dropping events",
        "Correct any problem above. `claude --debug` logs the reason after “Channel notifications skipped”",
    )
