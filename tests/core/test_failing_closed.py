"""A revocation takes effect, or approvals stop and say why."""

import errno
from pathlib import Path

import pytest

from channelkit import Bridge, Secret, Settings
from channelkit.testing import FakeChat, until
from tests.support.steps import held, settle
from tests.support.webhook_client import TOKENS

QUESTION = {"questions": [{"question": "Which one?", "options": [{"label": "A"}, {"label": "B"}]}]}
SPOILED = {
    "not TOML": ("config.toml", lambda text: text + "\n[[[", "not valid TOML"),
    "a typo in [hub]": ("config.toml", lambda text: text + "\n[hub]\nlinger = 1", "unknown key 'linger'"),
    "a typo in its table": ("config.toml", lambda text: text + "\nprot = 1", "unknown key 'prot'"),
    "emptied": ("config.toml", lambda text: "", "empty"),
    "blank": ("config.toml", lambda text: "\ufeff\r\n", "empty"),
    "deleted": ("config.toml", lambda text: None, "missing"),
    "not JSON": ("../chat/access.json", lambda text: text[:-1], "not valid JSON"),
    "an empty allowlist file": ("../chat/access.json", lambda text: "", "empty"),
    "a broken .env": ("../chat/.env", lambda text: "TOKEN='unclosed", "expected NAME=value"),
}


@pytest.fixture(params=SPOILED)
def spoil(request, rig, chat):
    """Spoils a file. Returns the words that name the cause, and the way to mend it."""
    name, edit, cause = SPOILED[request.param]
    path = rig.home / name

    def spoil():
        good = path.read_text() if path.exists() else ""
        path.unlink() if (text := edit(good)) is None else path.write_text(text)
        return cause, lambda: path.write_text(good)

    return spoil


async def test_nobody_approves_until_the_file_is_mended(rig, chat, spoil):
    host = await rig.session("chat")
    earlier = host.ask_permission("make old")
    _, card = await chat.shown(earlier)
    cause, mend = spoil()
    assert cause in await chat.tap(card.buttons[0])
    typed = await chat.say(f"yes {earlier}")
    assert (typed.status, cause in typed.detail) == ("forbidden", True)
    assert cause not in (await chat.say(f"yes {earlier}", "2")).detail
    assert (await chat.say("chat goes on")).status == "accepted"

    later = [host.ask_permission(f"make secret-{number}") for number in range(2)]
    assert cause in (await chat.shown("at the terminal"))[1].text
    await settle(rig)
    assert sum("at the terminal" in text for text in chat.texts()) == 1
    assert (host.verdicts, rig.bridge_status("chat")["approvers"]) == ([], 0)
    assert not any("secret" in text for text in chat.texts())

    mend()
    await rig.skip_until(lambda: len(chat.texts(kind="prompt")) == 3)
    await chat.say(f"yes {later[0]}")
    assert await host.verdict(later[0]) == "allow"


async def test_only_stop_works_meanwhile_and_a_question_waits(rig, chat):
    host = await rig.session("chat", hooks=True)
    await chat.say("work")
    await host.next_event()
    good = (path := rig.home / "config.toml").read_text()
    path.write_text("[[[")
    asking = await held(host, tool_name="AskUserQuestion", tool_input=QUESTION)
    await chat.shown("at the terminal")
    await chat.say("/sessions")
    await chat.shown("Nobody can approve")
    await chat.say("/stop", "2")
    await chat.shown("Only an approver", "2")
    await chat.say("/stop")
    await chat.shown("Claude will stop")
    assert chat.texts(kind="prompt") == []
    path.write_text(good)
    await rig.clock.advance(2)
    await chat.tap((await chat.shown("Which one?"))[1].buttons[1])
    assert (await asking)["hookSpecificOutput"]["decision"]["updatedInput"]["answers"] == {"Which one?": "B"}


class KeyedSettings(Settings):
    key: Secret | None = None


class KeyedBridge(FakeChat):
    settings: KeyedSettings

    def first_settings(self):
        return {} if self.settings.key else {"key": "a-generated-key"}


@pytest.fixture
async def keyed(rig):
    rig.configure(bridges={"chat": {"approvers": ["1"], "key": "the-first-key"}})
    rig.write_access("chat", allowFrom=["1"])
    await rig.start(rig.add(bridge := KeyedBridge()))
    return bridge


async def test_a_replaced_key_approves_nothing_even_before_its_bridge_restarts(rig, keyed):
    host = await rig.session("chat")
    await keyed.shown(request_id := host.ask_permission())
    rig.configure(bridges={"chat": {"key": "the-second-key"}})
    assert not keyed.core.approves("1")
    await rig.skip_until(lambda: keyed.core.approves("1"))
    assert keyed.settings.key.get_secret_value() == "the-second-key"
    await keyed.say(f"yes {request_id}")
    assert await host.verdict(request_id) == "allow"


async def test_a_removed_key_is_not_made_anew(rig, keyed):
    rig.configure(bridges={"chat": {"key": None}})
    await rig.skip_until(lambda: "channelkit setup chat" in rig.bridge_status("chat")["detail"])
    assert rig.bridge_status("chat")["state"] == "failed"
    await rig.clock.advance(60)
    assert "key" not in (rig.home / "config.toml").read_text()


@pytest.mark.parametrize("name", ["config.toml", "access.json"])
async def test_a_read_that_failed_is_tried_again(rig, chat, monkeypatch, name):
    read = Path.read_text

    def without_descriptors(path, *arguments, **options):
        if path.name == name:
            raise OSError(errno.EMFILE, "Too many open files")
        return read(path, *arguments, **options)

    rig.configure(bridges={"chat": {"approvers": ["2", "3"]}})
    rig.write_access("chat", allowFrom=["1", "3"])
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_text", without_descriptors)
        assert not any(map(chat.core.approves, "123"))
    assert list(filter(chat.core.approves, "123")) == ["3"]


async def test_a_file_that_a_generator_is_writing_stands(rig, webhook):
    await rig.start("webhook")
    path = rig.home / "config.toml"
    text = path.read_text().replace(TOKENS["me"], "a-rotated-token-0123456789")
    with path.open("w") as generator:
        await rig.clock.advance(5)
        await webhook.send("the last good settings apply")
        generator.write(text)
    await rig.skip_until(lambda: rig.bridge_status("webhook")["approvers"])
    await webhook.up()
    assert (path.read_text(), (await webhook.post("x", "me"))[0]) == (text, 401)


class CountingBridge(Bridge):
    name, open = "counting", 0

    async def connect(self):
        self.open += 1

    async def close(self):
        self.open -= 1


async def test_a_bridge_stops_with_its_table_unless_a_session_names_it(rig, chat):
    rig.configure(bridges={"counting": {}})
    await rig.start(rig.add(bridge := CountingBridge()))
    host = await rig.session("counting")
    rig.configure(bridges={"counting": None})
    await rig.clock.advance(5)
    assert bridge.open == 1
    await host.close()
    await rig.skip_until(lambda: rig.bridge_status("counting")["state"] == "absent")
    assert bridge.open == 0
    rig.configure(bridges={"counting": {}})
    await rig.skip_until(lambda: bridge.open == 1)


async def test_a_service_starts_no_default_bridge_when_its_last_table_goes(rig, webhook):
    await rig.spawn("hub")
    await webhook.up()
    (rig.home / "config.toml").write_text("[hub]\n")
    await until(lambda: not rig.status()["bridges"])
    assert (rig.home / "config.toml").read_text() == "[hub]\n"
    assert not await webhook.is_up()


async def test_routes_outlast_the_last_sender(rig, webhook):
    rig.configure(webhook={"routes": {"r": {"provider": "alertmanager", "secret": "a-secret-for-tests"}}})
    await rig.start("webhook")
    rig.configure(webhook={"senders": None})
    await rig.clock.advance(2)
    await rig.skip_until(lambda: rig.bridge_status("webhook")["state"] != "starting")
    assert rig.bridge_status("webhook")["state"] == "running"
    assert (await webhook.post("x", "a-secret-for-tests", "/r"))[0] == 202
    assert (await webhook.post("x", "me"))[0] == 401
    assert "senders" not in (rig.home / "config.toml").read_text()


async def test_a_removed_bridge_that_is_asked_for_again_has_another_first_start(rig, webhook):
    await rig.start("webhook")
    rig.configure(webhook=None, hub={"linger_s": 600})
    await rig.skip_until(lambda: rig.bridge_status("webhook")["state"] == "absent")
    rig.configure(webhook={"port": webhook.port})
    await rig.start("webhook")
    assert "senders.ci" in (rig.home / "config.toml").read_text()
