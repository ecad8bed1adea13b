"""What people get from the bot, and how a failure to send is handled."""

import asyncio

import pytest

from channelkit.testing import until


async def test_a_reply_pings_nobody(alice, host):
    await host.reply(host.events[0], f"@room {alice.id}")
    assert (await alice.sees("@room")).source["content"]["m.mentions"] == {}


async def test_the_bot_types_while_claude_works(proxy, host):
    await until(lambda: any("/typing/" in path for path in proxy.paths))


async def test_a_send_whose_answer_was_lost_arrives_once(alice, host, proxy):
    proxy.fail_next("/send/", 504, after_passing_on=True)
    await host.reply(host.events[0], "only once")
    await host.reply(host.events[0], "the next")
    await alice.sees("the next")
    assert await alice.texts() == ["only once", "the next"]


async def test_the_core_and_not_nio_waits_out_a_rate_limit(rig, alice, host, proxy):
    proxy.fail_next("/send/", 429, errcode="M_LIMIT_EXCEEDED", retry_after_ms=3_600_000)
    replying = asyncio.create_task(host.reply(host.events[0], "later"))
    await until(lambda: "again_in_s=3600" in rig.log())
    assert "queued" in (await replying).text
    assert sum("/send/" in path for path in proxy.paths) == 1


@pytest.mark.parametrize("path", ["/keys/claim", "/sendToDevice/"])
async def test_a_reply_is_readable_after_a_failure_to_share_its_key(rig, alice, chat, proxy, path):
    """Alice has not written yet, so the bot must claim one of her keys before it can send her the room's."""
    host = await rig.session("matrix")
    proxy.fail_next(path, 502)
    await until(lambda: any(each.endswith("/messages") for each in proxy.paths))
    await host.call("reply", chat_id=f"matrix:{chat}", text="can you read this?")
    await alice.sees("can you read this?")
    assert sum(path in each for each in proxy.paths) == 2


async def test_the_longest_card_can_be_sent_and_closed(alice, chat, host):
    """An emoji takes 12 bytes of JSON, and the edit that closes the card holds it twice."""
    request_id = host.ask_permission("😀" * 1630)
    card = await alice.sees(f"yes {request_id}")
    assert card.body.count("😀") == 1630
    await alice.say(chat, f"yes {request_id}")
    await alice.sees(f"😀\n{request_id}: allow")
