"""An app's commands in the bot's menu."""

import pytest

from channelkit import App

OPS = "import channelkit\napp = channelkit.App('ops')\napp.command('roll_back2', help='Roll back')(lambda: None)\n"


def menus(telegram):
    return [{each["command"]: each["description"] for each in menu} for menu in telegram.commands.values()]


@pytest.fixture
def app():
    app = App("ops")
    app.command("roll_back2", help="Roll back")(lambda words: f"Rolled back {words}.")
    return app


async def test_setup_puts_them_there(rig, telegram):
    (rig.home / "ops.py").write_text(OPS)
    rig.configure(hub={"apps": ["ops:app"]})
    assert (await rig.cli("setup", "telegram", "--no-pair")).code == 0
    assert [(menu["roll_back2"], "status" in menu) for menu in menus(telegram)] == [("Roll back", True)] * 2


async def test_a_running_bridge_adds_and_removes_them_and_otherwise_leaves_the_menu_alone(rig, telegram, running, app):
    await rig.clock.advance(60)
    assert menus(telegram) == []
    rig.add(app)
    await rig.skip_until(lambda: sum("roll_back2" in menu for menu in menus(telegram)) == 2, 10)
    await rig.stop()
    rig._own_apps.clear()
    await rig.start("telegram")
    await rig.skip_until(lambda: all("roll_back2" not in menu and "status" in menu for menu in menus(telegram)), 10)


@pytest.mark.parametrize("entities", [[], [{"type": "code", "offset": 0, "length": 24}]])
async def test_one_that_is_picked_from_a_groups_menu_or_pasted_as_code_runs(rig, running, ada, app, entities):
    rig.add(app)
    ada.say("/roll_back2@fake_bot api", entities=entities)
    await rig.skip_until(lambda: ada.chat.find("Rolled back api."))
