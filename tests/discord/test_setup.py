import re
import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from channelkit import load_bridge
from channelkit.testing import until
from tests.discord.people import OWNER
from tests.support.shared import ROOT


@pytest.fixture
def new_user(rig, fake):
    del rig.env["DISCORD_BOT_TOKEN"]
    rig.configure(discord={"approvers": None})
    (rig.bridge_folder("discord") / "access.json").unlink()


def approvers(rig):
    return tomllib.loads((rig.home / "config.toml").read_text())["discord"]["approvers"]


async def findings(rig):
    return [(each.level, f"{each.text}. {each.remedy}") for each in await load_bridge("discord", rig.env).check()]


async def test_setup_saves_the_token_and_pairs_the_owner(rig, fake, new_user):
    setup = await rig.spawn("setup", "discord")
    setup.stdin.write(f"{fake.token}\n".encode())
    said = (await setup.stdout.readuntil(b"Waiting")).decode()
    assert "Message Content Intent" in said
    assert f"client_id={fake.application['id']}&scope=bot&permissions=274878008384\n" in said
    fake.say(OWNER, re.search(r"direct message: (\w+)", said)[1])
    out, err = await setup.communicate()
    assert (setup.returncode, err) == (0, b"")
    assert fake.token not in said + out.decode()
    assert approvers(rig) == [OWNER]
    assert fake.token in (rig.bridge_folder("discord") / ".env").read_text()
    assert "Paired!" in (await until(lambda: fake.texts(fake.direct(OWNER))))[0]
    assert not rig.events()


async def test_setup_does_not_save_a_refused_token(rig, fake, new_user):
    result = await rig.cli("setup", "discord", "--token", "not-the-token")
    assert (result.code, "nothing was saved: Discord refuses" in result.err) == (1, True)
    assert not (rig.bridge_folder("discord") / ".env").exists()


async def test_setup_keeps_a_working_token_and_warns_of_the_intent(rig, fake):
    fake.application["flags"] = 0
    result = await rig.cli("setup", "discord", "--owner", "10")
    assert (result.code, "Warning: Message Content Intent is turned off" in result.out) == (0, True)
    assert approvers(rig) == [OWNER, "10"]


async def test_setup_replaces_a_token_that_was_reset(rig, fake, new_user):
    (env := rig.bridge_folder("discord") / ".env").write_text("DISCORD_BOT_TOKEN=an-old-token\n")
    result = await rig.cli("setup", "discord", "--no-pair", stdin=f"Bot {fake.token}\n".encode())
    assert (result.code, env.read_text()) == (0, f"DISCORD_BOT_TOKEN={fake.token}\n")


async def test_check_names_each_remedy_and_never_opens_the_gateway(rig, fake):
    assert [level for level, _ in await findings(rig)] == ["ok"]
    fake.application |= {"flags": 0, "interactions_endpoint_url": "https://example.com"}
    fake.in_guild, fake.gateway.logins = False, [fake.now()] * 900
    expected = [
        ("ok", "claude"),
        ("problem", "Turn on Message Content Intent"),
        ("problem", "Clear Interactions Endpoint URL"),
        ("warning", "oauth2/authorize"),
        ("warning", "only 100 of today's 1,000 logins"),
    ]
    for (level, text), (wanted_level, fragment) in zip(await findings(rig), expected, strict=True):
        assert level == wanted_level
        assert fragment in text
    fake.token = "another"
    [(level, text)] = await findings(rig)
    assert (level, "Run `channelkit setup discord`" in text) == ("problem", True)
    assert not fake.gateway.connections


async def test_the_invitation_asks_for_threads_if_it_will_open_them(rig, fake):
    rig.configure(discord={**fake.settings, "auto_thread": True})
    said = (await rig.cli("setup", "discord", "--no-pair")).out
    assert f"permissions={274878008384 | 1 << 35}\n" in said


def test_the_library_is_pinned_to_the_minor_version_whose_internals_are_tested():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (wanted,) = (each.specifier for each in map(Requirement, project["dependencies"]) if each.name == "discord.py")
    major, minor, _ = Version(version("discord.py")).release
    assert [f"{major}.{each}.99" in wanted for each in (minor - 1, minor, minor + 1)] == [False, True, False]
