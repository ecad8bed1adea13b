"""A bridge's mistake costs its own message, and nobody else's."""

import asyncio

import pytest

from channelkit import Attachment, Rejected


def file(**fields):
    return {"attachments": (Attachment(file_id="f", **fields),)}


MISTAKES = [
    (file(size=None), "attachments.0.size"),
    (file(size="big", eager=False), "attachments.0.size"),
    (file(name=None), "attachments.0.name"),
    (file(kind=None), "attachments.0.kind"),
    (file(path=["a"]), "attachments.0.path"),
    ({"sender_name": None}, "sender_name"),
    ({"session": None}, "session"),
    ({"sent_at": "yesterday"}, "sent_at"),
    ({"meta": None}, "meta"),
    ({"dedupe_keys": (7,)}, "dedupe_keys.0"),
    ({"instruction": 7}, "instruction"),
]


@pytest.mark.parametrize(("fields", "named"), MISTAKES, ids=[named for _, named in MISTAKES])
async def test_a_mistyped_field_is_named_and_leaves_no_trace(rig, chat, fields, named):
    says = [chat.say("before"), *(chat.say("bad", "2", id="same", **fields) for _ in range(3)), chat.say("after")]
    before, *failures, after = await asyncio.gather(*says, return_exceptions=True)
    assert [(type(failure), named in str(failure)) for failure in failures] == [(Rejected, True)] * 3
    assert [event.event_id for event in rig.events()] == [before.event_id, after.event_id]
    assert rig.status()["hub"]["problem"] == ""
    assert (await chat.say("mended", "2", id="same")).status == "accepted"
