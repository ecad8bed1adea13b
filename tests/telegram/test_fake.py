"""The fake refuses what Telegram does, or the other tests would prove little."""

import pytest

from tests.telegram.spec import faults_of_request, needs_spec


@pytest.fixture
def call(telegram, http):
    async def post(method, **fields):
        async with http.post(f"{telegram.url}/bot{telegram.token}/{method}", json=fields) as response:
            return await response.json()

    yield post
    telegram.requests.clear()  # These are wrong on purpose.


async def test_only_a_higher_offset_confirms(call, ada):
    ids = [ada.say("x")["update_id"] for _ in range(150)]
    for fields, wanted in (({}, ids[:100]), ({}, ids[:100]), ({"offset": ids[140]}, ids[140:]), ({}, ids[140:])):
        assert [update["update_id"] for update in (await call("getUpdates", **fields))["result"]] == wanted


async def test_a_tap_lapses_long_before_a_message(rig, call, ada):
    await call("sendMessage", chat_id=111, text="x")
    ada.tap(ada.chat.sent[0], data="d")
    message = ada.say("kept")
    await rig.clock.advance(151)
    assert (await call("getUpdates"))["result"] == [message]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"text": "😀" * 2049}, "too long"),
        ({"text": " "}, "empty"),
        ({"entities": [{"type": "bold", "offset": 1, "length": 1}]}, "middle of a UTF-16 symbol"),
        ({"entities": [{"type": "bold", "offset": 0, "length": 3}]}, "after the end"),
        ({"reply_markup": {"inline_keyboard": [[{"text": "x", "callback_data": "é" * 33}]]}}, "BUTTON_DATA"),
        ({"message_thread_id": 1}, "thread not found"),
    ],
)
async def test_a_bad_message_is_refused(call, ada, fields, cause):
    assert cause in (await call("sendMessage", **{"chat_id": 111, "text": "😀"} | fields))["description"]
    assert ada.chat.sent == []


async def test_a_flood_is_refused_with_a_wait(telegram, call, ada, monkeypatch):
    monkeypatch.setattr(telegram.clock, "now", lambda: 1000.0)
    answers = [await call("sendMessage", chat_id=111, text="x") for _ in range(11)]
    assert (len(ada.chat.sent), answers[-1]["error_code"], answers[-1]["parameters"]) == (10, 429, {"retry_after": 5})


@needs_spec
def test_a_request_is_held_to_telegrams_description():
    """The `telegram` fixture makes this check of every request."""
    sound = {"chat_id": "1", "text": "hello"}
    assert faults_of_request("sendMessage", sound) == []
    for wrong in ({"txt": "x"}, {"message_thread_id": "x"}, {"entities": [{"type": "bold", "offset": 0}]}):
        assert faults_of_request("sendMessage", sound | wrong)
    assert faults_of_request("sendMessage", {"chat_id": "1"})
