"""What earlier formats kept about how events ended, and about what people were owed, still holds after the upgrade."""

import json
import sqlite3
from contextlib import closing

import pytest

from channelkit.clock import Clock
from channelkit.sessions.session import Sessions
from channelkit.store import schema
from channelkit.testing import FakeChat
from tests.compatibility import version_1, version_8
from tests.support.steps import settle

FAILURE = "Claude stopped before it finished: it hit a rate or usage limit (rate_limit)."
STOP = "Claude has stopped, as Zoë asked."
STORED_AS_WITHHELD = (
    "Claude finished without replying here. The turn also dealt with other things, so its answer stays in the terminal."
)
WITHHELD = (
    "Claude finished without replying here. "
    "The same turn also dealt with other things, so its answer is shown only in the terminal."
)


def edit(rig, *statements):
    with closing(sqlite3.connect(rig.home / "channelkit.db")) as db, db:
        for sql, *values in statements:
            db.execute(sql, values)


def only(rig, release, text):
    """Write that release's database, and keep one of its events. Returns the event's `seq`."""
    seq = release.write(rig.home / "channelkit.db")[text]
    edit(
        rig,
        ("DELETE FROM events WHERE seq != ?", seq),
        ("DELETE FROM outbox",),
        ("UPDATE sessions SET ended = 1",),
        ("DELETE FROM notes WHERE key = 'refusals'",),
    )
    return seq


async def started(rig):
    chat = FakeChat()
    rig.configure(bridges={"chat": {"approvers": ["1"]}})
    rig.write_access("chat", allowFrom=["1"])
    await rig.start(rig.add(chat))
    await rig.clock.advance(700)
    await settle(rig)
    return chat


@pytest.mark.parametrize("release", [version_1, version_8])
async def test_every_event_that_had_ended_has_an_outcome(rig, release):
    release.write(rig.home / "channelkit.db")
    await started(rig)
    outcomes = {each.content: each.outcome for each in rig.events()}
    seen = "answered" if release is version_8 else "unanswered"  # Its turn's final text had yet to be sent.
    assert [outcomes[state] for state in release.STATES] == [None, None, seen, "answered", "unconfirmed", "expired"]
    assert sum(rig.status()["outcomes"].values()) == sum(map(bool, outcomes.values()))


@pytest.mark.parametrize(
    ("given_up", "outcome"),
    [("cancelled", "cancelled"), ("blocked", "blocked"), ("resolved", "superseded"), ("sender_removed", "revoked")],
)
async def test_why_an_event_was_given_up_is_its_outcome(rig, given_up, outcome):
    only(rig, version_8, version_8.CANCELLED)
    edit(rig, ("UPDATE events SET given_up = ?", given_up))
    assert not (await started(rig)).sent
    assert rig.events()[0].outcome == outcome


@pytest.mark.parametrize("in_an_overview", [False, True])
@pytest.mark.parametrize(
    ("text", "failure", "silence", "outcome", "words"),
    [
        ("Not yet.", "", STORED_AS_WITHHELD, "answered", ""),
        ("", FAILURE, FAILURE, "failed", FAILURE),
        ("", STOP, STOP, "stopped", STOP),
        ("", "", STORED_AS_WITHHELD, "unanswered", WITHHELD),
        ("", "", "Claude finished without replying.", "unanswered", "Claude finished without replying."),
        ("", "", "", "interrupted", "The turn was interrupted."),
    ],
)
async def test_a_script_reads_the_same_end_of_a_turn(rig, in_an_overview, text, failure, silence, outcome, words):
    seq = only(rig, version_8, version_8.ASKED)
    edit(rig, ("UPDATE endings SET text = ?, failure = ?, silence = ?", text, failure, silence))
    if in_an_overview:
        push = "INSERT INTO pushes (seq, session, digest) SELECT seq, holder, seq + 500 FROM events"
        edit(rig, (push,), ("UPDATE endings SET seq = seq + 500",))
    event = (await started(rig)).core.event(f"e{seq:x}")
    assert (event.done, event.outcome, event.answer, event.failure) == (True, outcome, text, words)


@pytest.mark.parametrize(
    ("text", "columns", "told"),
    [
        ("stored", "attention = 1", "Your message is waiting"),
        ("stored", "attention = 2", ""),
        ("seen", "attention = 1", "Claude did not answer"),
        ("expired", "attention = 2", "expired before Claude saw them"),
        ("expired", "attention = 0", ""),
        (version_8.ALERT, "follow_up = 1", "1 alert waiting for Claude"),
        (version_8.ALERT, "follow_up = 2", "1 alert waiting for Claude"),
        (version_8.ALERT, "follow_up = 3", ""),
        (version_8.ALERT, "follow_up = 0", ""),
        (version_8.ALERT, "follow_up = 3, state = 'expired'", "did not reach Claude: it expired"),
        (version_8.ALERT, "follow_up = -1, state = 'expired'", ""),
        (version_8.ASKED, f"answer_in = 'chat:1', follow_up = 2, trouble = '{FAILURE}'", "rate or usage limit"),
    ],
)
async def test_what_was_owed_is_told_once_and_what_was_told_is_not_repeated(rig, text, columns, told):
    only(rig, version_8, text)
    edit(rig, (f"UPDATE events SET {columns}",), ("UPDATE endings SET text = '', failure = ?", FAILURE))
    assert [told in each for each in (await started(rig)).texts()] == ([True] if told else [])


async def test_an_alert_that_had_yet_to_be_announced_is_also_followed_up(rig):
    only(rig, version_8, version_8.ALERT)
    edit(rig, ("UPDATE events SET follow_up = 1",))
    with closing(schema.open_for_writing(rig.home / "channelkit.db", Clock())) as store:
        assert {each.reason for each in store.notices.queues()} == {"alert_arrived", "alert_waiting"}


@pytest.mark.parametrize("was_told", [False, True])
async def test_a_refusal_is_told_unless_it_had_been(rig, was_told):
    version_8.write(rig.home / "channelkit.db")
    if not was_told:
        edit(rig, ("UPDATE notes SET value = json_set(value, '$[0].told_at', 0) WHERE key = 'refusals'",))
    assert any("refused a post" in each and "(3 times" in each for each in (await started(rig)).texts()) is not was_told


@pytest.mark.parametrize("is_open", [False, True])
async def test_an_open_turn_of_format_1_is_private_since_its_audience_was_not_kept(rig, is_open):
    version_1.write(rig.home / "channelkit.db")
    edit(rig, ("UPDATE sessions SET memory = json_set(memory, '$.turn_open', json(?))", json.dumps(is_open)))
    with closing(schema.open_for_writing(rig.home / "channelkit.db", Clock())) as store:
        assert [each.turn.private for each in Sessions(store)] == [is_open]


@pytest.mark.parametrize(
    ("verdict", "outcome", "actor"),
    [
        ("", "allowed at the terminal", "terminal"),
        ("", "denied or interrupted at the terminal", "terminal"),
        ("deny", "allowed at the terminal, before the denial by Zoë arrived", "terminal"),
        ("allow", "allowed by Zoë, done", None),
    ],
)
async def test_the_audit_record_of_format_1_still_says_who_decided(rig, verdict, outcome, actor):
    version_1.write(rig.home / "channelkit.db")
    edit(rig, ("UPDATE prompts SET final = 1, verdict = ?, outcome = ?", verdict, outcome))
    assert [each["actor"] for each in json.loads((await rig.cli("audit", "--json")).out)] == [actor]
