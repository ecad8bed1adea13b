import asyncio

import pytest

from channelkit import Outgoing
from channelkit.testing import until
from channelkit.testing.discord import shown
from channelkit.testing.discord.state import FORUM
from channelkit_bridges.discord import DiscordBridge
from tests.discord.people import OWNER, STRANGER, call, restart, stored

SUPPRESS_NOTIFICATIONS = 4096
FAMILY = "👨‍👩‍👧‍👦"
THREE_PARTS = "\n\n".join(letter * 1500 for letter in "abc")


async def test_a_direct_chat_is_known_after_a_restart_and_a_strangers_is_refused(rig, fake):
    fake.direct(OWNER, "70")
    await rig.start("discord")
    fake.say(OWNER, "hello")
    await stored(rig, "hello")
    await restart(rig)
    host = await rig.session("discord")
    assert (await host.call("reply", chat_id="70", text="back")).text.startswith("sent (id: ")
    assert not (await host.call("reply", chat_id=f"discord:{OWNER}", text="by the user's own ID")).is_error
    assert fake.texts("70")[-2:] == ["back", "by the user's own ID"]
    for chat in (fake.direct(STRANGER), fake.add_thread(fake.add_channel())):
        assert "not allowlisted" in (await host.call("reply", chat_id=chat, text="no")).text
        assert not fake.sent(chat)


async def test_what_claude_passes_as_an_id_never_becomes_a_path(fake, room, host):
    assert "not a Discord ID" in (await host.call("reply", chat_id="discord:../users/@me", text="x")).text
    assert "not a Discord ID" in (await host.call("react", chat_id=room, message_id="..", emoji="👍")).text
    assert "emoji" in (await host.call("react", chat_id=room, message_id="1", emoji="..")).text
    assert not [request for request in fake.rest.requests if request.startswith("PUT")]


async def test_only_a_silent_message_comes_with_no_notification(rig, fake, room):
    await rig.start(rig.add(bridge := DiscordBridge()))
    for silent in (False, True):
        await bridge.send(Outgoing(room, "news", silent=silent))
    assert [each["flags"] & SUPPRESS_NOTIFICATIONS for each in fake.sent(room)] == [0, SUPPRESS_NOTIFICATIONS]


async def test_replies_and_edits_ping_nobody(fake, room, host):
    asked = fake.say(OWNER, "no mention", room)
    text = f"@everyone @here <@{OWNER}> <@&5>"
    await host.call("reply", chat_id=room, text=text, reply_to=asked["id"])
    [sent] = fake.sent(room)
    assert (fake.texts(room), sent["message_reference"]["message_id"]) == ([text], asked["id"])
    assert not (await host.call("edit_message", chat_id=room, message_id=sent["id"], text=f"again {text}")).is_error
    assert (fake.texts(room), fake.posting.pings) == ([f"again {text}"], [])


async def test_a_reply_to_a_deleted_message_still_goes(fake, room, host):
    assert not (await host.call("reply", chat_id=room, text="late", reply_to="40")).is_error
    assert fake.texts(room) == ["late"]


async def test_markdown_and_tables_are_shown_natively(rig, fake, room, host):
    await host.call("reply", chat_id=room, text="**v1.2** (a_b) x<y!")
    assert shown(fake.sent(room)[0]["content"]) == [("v1.2", {"bold"}), (" (a_b) x<y!", set())]
    for rows, width in ((3, 1), (40, 25)):
        cells = [[f"r{row}c{column}{'_' * width}" for column in range(3)] for row in range(rows)]
        lines = ["| " + " | ".join(row) + " |" for row in (["a", "b", "c"], ["-"] * 3, *cells)]
        assert not (await call(rig, host, "reply", chat_id=room, text="\n".join(lines))).is_error
        read = "".join(fake.texts(room))
        assert all(cell in read for row in cells for cell in row)


@pytest.mark.parametrize("text", ["a" * 1999 + FAMILY, "😀" * 3000, "_*" * 1500], ids=["cluster", "astral", "escaped"])
async def test_long_text_is_split_without_loss(rig, fake, room, host, text):
    assert not (await call(rig, host, "reply", chat_id=room, text=text, format="text")).is_error
    assert "".join(fake.texts(room)) == text
    assert FAMILY not in text or fake.texts(room)[-1] == FAMILY


async def test_each_part_of_a_code_block_is_a_block(rig, fake, room, host):
    around_the_limit = (1989, 1990, 1991, 1992, 1993, 2000, 2001)  # With the fence, and without.
    for code in ("\n".join(f"line_{number} = 1" for number in range(300)), *("x" * n for n in around_the_limit)):
        fake.messages[room].clear()
        await rig.clock.advance(5)
        assert not (await call(rig, host, "reply", chat_id=room, text=f"```py\n{code}\n```")).is_error
        pieces = [piece for message in fake.sent(room) for piece in shown(message["content"])]
        assert {piece.styles for piece in pieces} == {frozenset({"pre"})}
        assert "".join(piece.text for piece in pieces).replace("\n", "") == code.replace("\n", "")


@pytest.mark.parametrize("fault", ["429", "global", "500", "ban", "lost answer"])
async def test_each_part_arrives_once_and_in_order_after_a_failure(rig, fake, room, host, fault):
    {
        "429": lambda: fake.faults.rate_limit(2, skip=1),
        "global": lambda: fake.faults.rate_limit(2, everywhere=True, skip=1),
        "500": lambda: fake.faults.refuse(500, skip=1, times=2),
        "ban": lambda: fake.faults.web_page(429, Retry_After="3"),
        "lost answer": fake.faults.lose_answer,
    }[fault]()
    assert (await call(rig, host, "reply", chat_id=room, text=THREE_PARTS)).text.startswith("sent 3 parts")
    assert fake.texts(room) == THREE_PARTS.split()
    assert list(fake.rest.requests).count(f"POST /api/v10/channels/{room}/messages") > 3


async def test_a_long_rate_limit_is_reported_and_obeyed(rig, fake, room, host):
    fake.faults.rate_limit(1000, skip=1)
    replying = asyncio.create_task(host.call("reply", chat_id=room, text=THREE_PARTS))
    await until(lambda: "rate limit" in rig.log())
    await rig.skip_until(replying.done, step_s=2)
    assert "sent 1 of 3 parts" in replying.result().text
    await rig.clock.advance(600)
    assert len(fake.sent(room)) == 1
    await rig.skip_until(lambda: len(fake.sent(room)) == 3, step_s=100)


async def test_announced_buckets_are_obeyed(rig, fake, room, host):
    fake.rest.announces_buckets = True
    assert (await host.call("reply", chat_id=room, text="word " * 2200)).text.startswith("sent 6 parts")
    assert list(fake.rest.requests).count(f"POST /api/v10/channels/{room}/messages") == 6


async def test_refusals_name_the_remedy(rig, fake, room, host):
    forum, locked = fake.add_channel(FORUM), fake.add_thread(room)
    fake.channels[locked]["thread_metadata"]["locked"] = True
    rig.write_access("discord", allowFrom=[OWNER], groups={room: {}, forum: {}})
    for chat, remedy in ((forum, "inside a post"), (locked, "must unlock it"), ("404", "is gone")):
        assert remedy in (await host.call("reply", chat_id=chat, text="x")).text
    fake.faults.refuse(403, 50007, "Cannot send messages to this user")
    assert "share a server" in (await host.call("reply", chat_id=OWNER, text="x")).text


async def test_files_are_uploaded_within_the_limit(rig, fake, room, host):
    (small := rig.project / 'résumé "1".png').write_bytes(content := bytes(20 << 20))
    (large := rig.project / "large.png").write_bytes(bytes((20 << 20) + 1))
    fake.faults.refuse(500, skip=1)
    assert not (await call(rig, host, "reply", chat_id=room, text="here", files=[str(small)])).is_error
    [upload] = await rig.skip_until(lambda: fake.sent(room)[1:])
    [file] = upload["attachments"]
    assert (file["filename"], fake.files[file["id"]]) == (small.name, content)
    result = await host.call("reply", chat_id=room, text="too large", files=[str(large)])
    assert (result.is_error, "large.png" in result.text, len(fake.sent(room))) == (True, True, 2)


async def test_reactions_take_plain_and_custom_emoji(fake, room, host):
    message = fake.say(OWNER, "hi", room)["id"]
    for emoji in ("👍", "#️⃣", "<a:party:123>"):
        assert (await host.call("react", chat_id=room, message_id=message, emoji=emoji)).text == "reacted"
    assert [emoji for _, emoji in fake.rest.reactions] == ["👍", "#️⃣", "party:123"]
    assert "Unknown Emoji" in (await host.call("react", chat_id=room, message_id=message, emoji="thumbs")).text


async def test_typing_is_renewed_until_the_reply(rig, fake, host):
    def shown_times():
        return sum(request.endswith("/typing") for request in fake.rest.requests)

    fake.say(OWNER, "think")
    event = await host.next_event()
    await rig.skip_until(lambda: shown_times() >= 3, step_s=2)
    await host.reply(event, "done")
    await rig.clock.advance(5)
    before = shown_times()
    await rig.clock.advance(30)
    assert shown_times() == before
