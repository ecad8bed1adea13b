import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit import Message, Rejected
from channelkit_bridges.nats import envelope
from channelkit_bridges.nats.envelope import Envelope, read, subject_token
from channelkit_bridges.nats.settings import NatsSettings

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)
names = st.text(min_size=1)
DEFAULTS = NatsSettings()


@quick
@given(st.text(), st.text(), names, st.text(), st.dictionaries(st.sampled_from(["event", "path"]), st.text()))
def test_an_event_reads_as_it_was_written(text, original, sender, title, meta):
    written = Envelope.of(Message(text, sender, original=original, title=title, meta=meta))
    message = read(written.subject, written.data, 1.0, DEFAULTS)
    assert (message.text, message.original, message.sender, message.title) == (text, original, sender, title)
    assert meta.items() <= message.meta.items()
    assert message.bot and not message.chat


@quick
@given(st.integers(0, 150), st.binary(max_size=8), st.integers(0, 8))
def test_a_damaged_envelope_is_rejected_or_still_only_an_alert(start, junk, removed):
    written = Envelope.of(Message("né", "ci", original="{}"))
    with contextlib.suppress(Rejected):
        message = read(written.subject, written.data[:start] + junk + written.data[start + removed :], 1.0, DEFAULTS)
        assert (message.sender, message.bot, message.chat, message.answer_in) == ("ci", True, "", "")


@quick
@given(names, names)
def test_a_name_is_one_token_of_its_own(one, other):
    assert re.fullmatch(r"[\w=-]+", subject_token(one), re.ASCII)
    assert (subject_token(one) == subject_token(other)) == (one == other)


def test_half_a_surrogate_pair_does_not_stop_an_event():
    written = Envelope.of(Message("a\ud83d", "ci", title="\ud83d", meta={"event": "\ud83d"}, dedupe_keys=("\ud83d",)))
    assert read(written.subject, written.data, 1.0, DEFAULTS).text == "a?"


@pytest.mark.parametrize(
    "message", [Message("x", "s" * 1001), Message("x", "ci", dedupe_keys=tuple("k" * 200)), Message("x" * 9999, "ci")]
)
def test_what_a_hub_would_skip_is_never_written(message, monkeypatch):
    monkeypatch.setattr(envelope, "LARGEST_ENVELOPE_BYTES", 9999)
    with pytest.raises(Rejected):
        Envelope.of(message)
