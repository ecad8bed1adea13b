"""`channelkit setup telegram` and `doctor`, as commands."""

import json
import re
import tomllib

import pytest

from channelkit import load_bridge
from channelkit.testing import until


@pytest.fixture
def env_file(rig, telegram):
    """A user who has nothing yet, apart from the fake's address."""
    (rig.bridge_folder("telegram") / "access.json").unlink()
    rig.configure(telegram={"approvers": None})
    (path := rig.bridge_folder("telegram") / ".env").unlink()
    return path


def approvers(rig):
    return tomllib.loads((rig.home / "config.toml").read_text())["telegram"].get("approvers")


async def findings(rig):
    return [(each.level, f"{each.text}. {each.remedy}") for each in await load_bridge("telegram", rig.env).check()]


async def test_a_pasted_token_and_a_scanned_link_make_an_owner(rig, telegram, env_file, ada):
    setup = await rig.spawn("setup", "telegram")
    setup.stdin.write(f"Use this token to access the HTTP API: {telegram.token}\n".encode())
    shown = (await setup.stdout.readuntil(b"Waiting")).decode()
    code = re.search(r"https://t\.me/fake_bot\?start=(\w+)", shown)[1]
    telegram.person(999).say("/start 0123456789abcdef")
    ada.say(f"/start {code}")
    out, err = await setup.communicate()
    assert setup.returncode == 0, err
    assert "█" in shown and telegram.token not in shown + out.decode()
    assert (env_file.read_text(), env_file.stat().st_mode & 0o777) == (f"TELEGRAM_BOT_TOKEN={telegram.token}\n", 0o600)
    assert approvers(rig) == json.loads(env_file.with_name("access.json").read_text())["allowFrom"] == ["111"]
    assert "sessions" in [each["command"] for each in telegram.commands["all_private_chats"]]
    await until(lambda: ada.chat.find("You can also approve"))


@pytest.mark.parametrize(
    ("token", "cause"), [("77:not-the-right-token", "does not accept"), ("@bot", "not a bot token")]
)
async def test_a_bad_token_is_not_saved(rig, env_file, token, cause):
    result = await rig.cli("setup", "telegram", "--token", token, "--owner", "111")
    assert result.code == 1 and cause in result.err and token not in result.out + result.err
    assert not env_file.exists()


async def test_a_revoked_token_is_asked_for_again(rig, telegram):
    telegram.token = "4242424242:the-replacement-token"
    result = await rig.cli("setup", "telegram", stdin=f"{telegram.token}\n".encode())
    assert result.code == 0 and "no longer works" in result.out
    assert telegram.token in (rig.bridge_folder("telegram") / ".env").read_text()


async def test_a_webhook_is_deleted_only_when_asked(rig, telegram):
    telegram.webhook = "https://other.example/secret-path"
    kept = await rig.cli("setup", "telegram")
    assert (kept.code, bool(telegram.webhook)) == (1, True)
    assert "other.example" in kept.out and "secret-path" not in kept.out + kept.err
    assert ((await rig.cli("setup", "telegram", "--delete-webhook")).code, telegram.webhook) == (0, "")


async def test_a_user_of_the_official_plugin_keeps_their_files(rig, telegram):
    rig.configure(telegram={"approvers": None})
    groups = {"-1007": {"requireMention": True, "allowFrom": []}}
    rig.write_access("telegram", dmPolicy="allowlist", allowFrom=["111"], groups=groups, pending={})
    folder = rig.bridge_folder("telegram")
    (folder.parents[1] / "settings.json").write_text('{"enabledPlugins": {"telegram@claude-plugins-official": true}}')
    before = (folder / ".env").read_text(), json.loads((folder / "access.json").read_text())
    result = await rig.cli("setup", "telegram", "--approve-existing")
    assert (result.code, approvers(rig), telegram.calls["getUpdates"]) == (0, ["111"], 0)
    assert "claude plugin disable telegram@claude-plugins-official" in result.out
    assert "group add -1007 --allow '*'" in result.out
    assert ((folder / ".env").read_text(), json.loads((folder / "access.json").read_text())) == before


async def test_check_names_each_fault_without_polling(rig, telegram):
    telegram.privacy_mode = False
    assert [level for level, _ in await findings(rig)] == ["ok"]
    telegram.privacy_mode, telegram.webhook = True, "https://other.example/secret-path"
    _, webhook, privacy = await findings(rig)
    assert webhook[0] == "problem" and "--delete-webhook" in webhook[1] and "secret-path" not in webhook[1]
    assert privacy[0] == "warning" and "/setprivacy" in privacy[1]
    telegram.token = "1:another"
    ((level, text),) = await findings(rig)
    assert level == "problem" and "channelkit setup telegram" in text
    assert telegram.calls["getUpdates"] == 0


async def test_doctor_leaves_a_running_poll_alone(rig, telegram, running):
    result = await rig.cli("doctor")
    assert "accepts the token of @fake_bot" in result.out
    assert telegram.updates.overlaps == 0


async def test_a_mistyped_api_url_names_its_key(rig, telegram, problem):
    rig.configure(telegram={"api_url": telegram.url.removeprefix("http://")})
    await rig.start("telegram")
    await problem("telegram.api_url")
