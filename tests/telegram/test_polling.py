"""The poll, when the network or Telegram lets it down."""

import pytest

from channelkit.testing import until
from channelkit.testing.telegram import TelegramFault
from tests.support.files import all_bytes


async def test_a_silent_poll_is_replaced_within_the_deadline(rig, telegram, ada, stored):
    telegram.faults.add("getUpdates", TelegramFault(socket="hang"))
    await rig.start("telegram")
    await until(lambda: telegram.calls["getUpdates"])
    ada.say("queued")
    await rig.clock.advance(41)
    await until(rig.events)
    assert [event.content for event in await stored()] == ["queued"]
    assert rig.bridge_status("telegram")["state"] == "running"


async def test_a_conflict_is_shown_and_waited_out(rig, telegram, ada, problem, stored):
    telegram.faults.always("getUpdates", TelegramFault.conflict())
    await rig.start("telegram")
    until_then = rig.clock.now() + 30
    await problem("another program is polling")
    await rig.skip_until(lambda: rig.clock.now() > until_then)
    assert 3 < telegram.calls["getUpdates"] < 15
    telegram.faults.clear()
    ada.say("resumed")
    await rig.skip_until(rig.events)
    await problem(step_s=5)
    assert ([event.content for event in await stored()], telegram.updates.overlaps) == (["resumed"], 0)


async def test_a_rival_shows_in_status_even_while_we_win(rig, telegram, running, ada, http, problem):
    async with http.get(f"{telegram.url}/bot{telegram.token}/getUpdates") as rival:
        assert rival.status == 200
    ada.say("ours")
    await rig.skip_until(rig.events)
    await problem("conflict")


async def test_a_webhook_is_reported_and_left_alone(rig, telegram, ada, problem):
    telegram.webhook = "https://other.example/hook"
    await rig.start("telegram")
    await problem("--delete-webhook")
    await rig.clock.advance(60)
    assert telegram.calls["deleteWebhook"] == 0 and telegram.calls["getUpdates"] < 15
    telegram.webhook = ""
    await problem(step_s=5)


async def test_a_revoked_token_stops_the_bridge_until_a_new_one_is_saved(rig, telegram, running, ada, problem):
    telegram.token = "4242424242:the-replacement-token"
    assert (await problem("@BotFather", step_s=5))["state"] == "failed"
    calls = telegram.calls.total()
    await rig.clock.advance(300)
    assert telegram.calls.total() == calls
    telegram.configure(rig, allow=["111"])
    ada.say("with the new token")
    await rig.skip_until(rig.events)


@pytest.mark.parametrize(("line", "cause"), [("", "is not set"), ("TELEGRAM_BOT_TOKEN=@my_bot", "is not a bot token")])
async def test_a_missing_or_mistaken_token_names_its_remedy(rig, telegram, problem, line, cause):
    (rig.bridge_folder("telegram") / ".env").write_text(line)
    await rig.start("telegram")
    assert "channelkit setup telegram" in (await problem(cause))["detail"]
    assert telegram.calls.total() == 0


async def test_a_flood_wait_on_the_poll_is_honoured(rig, telegram):
    telegram.faults.add("getUpdates", TelegramFault.flood(120))
    await rig.start("telegram")
    await until(lambda: telegram.calls["getUpdates"])
    await rig.clock.advance(90)
    assert telegram.calls["getUpdates"] == 1
    await rig.skip_until(lambda: telegram.updates.waiting, step_s=5)


async def test_lower_update_ids_after_a_quiet_week_are_not_lost(rig, telegram, running, ada, stored):
    ada.say("before")
    await stored()
    polls = telegram.updates.polls
    await rig.skip_until(lambda: telegram.updates.polls > polls, step_s=5)
    telegram.updates.next_id = 17
    telegram.faults.add("getUpdates", TelegramFault())
    await rig.skip_until(lambda: telegram.faults.injected, step_s=5)
    ada.say("after")
    await rig.skip_until(lambda: len(rig.events()) == 2)


async def test_random_failures_lose_and_repeat_nothing(rig, telegram, running, ada):
    telegram.faults.at_random(
        0.4,
        (TelegramFault.flood(1), TelegramFault(), TelegramFault(socket="drop"), TelegramFault(socket="drop_answer")),
    )
    for number in range(15):
        ada.say(f"message {number}")
        await rig.skip_until(lambda count=number: len(rig.events()) > count)
    assert [event.content for event in rig.events()] == [f"message {number}" for number in range(15)]
    assert telegram.faults.injected > 5


async def test_the_token_is_in_no_log_at_debug_level(rig, telegram, host, ada, reply, problem):
    rig.configure(hub={"log_level": "debug"})
    quoting = f"POST /bot{telegram.token}/x failed"
    telegram.faults.add("sendMessage", TelegramFault(500, quoting), TelegramFault.bad_request(quoting))
    telegram.faults.add("file", TelegramFault(500, quoting))
    ada.attach("photo", b"x")
    shown = [(await host.next_event()).meta, await reply("hello")]
    await telegram.stop()
    shown += [await problem("no answer from Telegram"), await rig.cli("status"), await rig.cli("doctor")]
    await telegram.start()
    await problem(step_s=5)
    secret, telegram.token = telegram.token.partition(":")[2].lower(), "1:revoked"
    shown.append(await problem("does not accept", step_s=5))
    assert "send failed" in rig.log()
    assert secret not in f"{shown}{rig.log()}".lower()
    on_disk = all_bytes(rig.home)
    assert secret.encode() not in on_disk.lower()
