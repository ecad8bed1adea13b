"""A night of failing builds, with a real Gitea, a real hub process and the real client. Ada has only Telegram.

Gitea takes long to start, so this is one test, told in parts. `pytest -s` prints Ada's conversation.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from aiohttp.test_utils import TestServer

from channelkit.testing import until
from channelkit.testing.telegram import FakeTelegram
from tests.real_client.gitea import BINARY, PASSWORD, PATIENCE_S, Gitea
from tests.real_client.model import say, use
from tests.support.origin import BROKEN, GOOD, Origin, every_byte, git, write
from tests.support.workplace import Workplace
from tests.webhook.signing import SECRET

pytestmark = [
    pytest.mark.skipif(not BINARY.exists(), reason="Gitea is not in .tools/gitea"),
    pytest.mark.skipif(not (shutil.which("bwrap") and shutil.which("socat")), reason="no sandbox is installed"),
]
CHECK = "python3 check.py"
OPERATORS = {"discounts": "-", "invoices": "*", "refunds": "/"}
"""The branches that will fail, each with what it has in place of a plus."""


class Night:
    def __init__(self, rig, model, webhook, gitea, origin, place, ada):
        self.rig, self.model, self.webhook = rig, model, webhook
        self.gitea, self.origin, self.place, self.ada = gitea, origin, place, ada
        self.failing = {}
        """The commit that has failed on each branch."""

    async def start_hub(self):
        self._hub = await self.rig.spawn("hub")
        await until(self.webhook.is_up, PATIENCE_S)

    async def restart_hub(self):
        assert not (await self.rig.cli("stop")).code
        await self._hub.communicate()
        await until(lambda: not self.place.processes(), PATIENCE_S)
        await self.start_hub()

    def store_login(self, password):
        """Gives git's credential helper this password, or with None, nothing."""
        write(Path(self.rig.env["HOME"]), {".git-credentials": password and f"{self.gitea.remote_with(password)}\n"})

    async def fail(self, *branches):
        for branch in branches:
            operator = OPERATORS[branch]
            self.failing[branch] = self.origin.push(branch, {"shop.py": BROKEN.replace("-", operator)})
            commands = CHECK, f"sed -i 's|a [{operator}] b|a + b|' shop.py", CHECK
            steps = *(use("Bash", command=each) for each in commands), say(f"Add up the total of {branch} again")
            self.model.script_for(f"The total of {branch} is wrong", *steps)
        for branch in branches:
            await self.gitea.set_status(self.failing[branch], "failure", f"The total of {branch} is wrong")

    async def review(self, branch, words=""):
        """Waits for the open card of the fix for a branch, with these words in it."""

        def find():
            cards = (each for each in self.ada.chat.sent if "Push" in labels(each))
            return next(
                (each for each in cards if f"total of {branch} again" in each.text and words in each.text), None
            )

        return await until(find, PATIENCE_S)

    async def told(self, words):
        return (await until(lambda: self.ada.chat.find(words), PATIENCE_S)).text

    async def listed(self, command):
        done = await self.rig.cli(command, "--json")
        assert not done.code, done.err
        return json.loads(done.out)

    async def doctor_on_git(self):
        [line] = [each for each in (await self.rig.cli("doctor")).out.splitlines() if "git can" in each]
        return line

    async def assert_opens_a_pull_request(self, notice, *, into, branch):
        link = re.search(r"To open a pull request: (\S+)", notice)[1]
        page = await until(lambda: self.gitea.page(link), PATIENCE_S)
        tips = self.origin.tips()
        assert f"<title>Comparing {tips[into][:10]}...{tips[branch][:10]} " in page and "New Pull Request" in page


def labels(message):
    return [each["text"] for each in message.buttons]


@pytest.fixture
def tmp_path(folder_on_disk):
    return folder_on_disk


@pytest.fixture
async def gitea(namespace):
    async with Gitea() as gitea:
        yield gitea


@pytest.fixture
def origin(rig, gitea):
    """Ada's checkout has uncommitted work and a stash. Its git can sign in only through her credential helper."""
    home = Path(rig.env["HOME"])
    rig.env |= {"PATH": f"{rig.env['PATH']}:{os.defpath}", "GIT_CONFIG_SYSTEM": os.devnull}
    rig.project = home / "code/api"
    rig.project.mkdir(parents=True)
    origin = Origin(rig.project, url=gitea.remote_with())
    git(rig.project, "remote", "set-url", "origin", gitea.remote)
    write(home, {".gitconfig": "[credential]\nhelper = store\n[user]\nname = Ada\nemail = ada@example.com\n"})
    write(rig.project, {"shop.py": f"{GOOD}# An idea for later.\n"})
    git(rig.project, "stash")
    write(rig.project, {"staged.py": "STAGED = True\n"})
    git(rig.project, "add", "staged.py")
    write(rig.project, {"shop.py": f"{GOOD}# Half done.\n", "notes.txt": "Not yet added.\n"})
    return origin


@pytest.fixture
async def night(namespace, rig, model, webhook, gitea, origin):
    async with TestServer(model.app) as server, FakeTelegram() as telegram:
        place = Workplace(rig, f"http://127.0.0.1:{server.port}")
        place.list(mode="fix", check=CHECK)
        telegram.configure(rig, allow=["111"], approvers=["111"])
        route = {"provider": "gitea", "secret": SECRET, "reply_to": "telegram:111"}
        rig.configure(webhook={"routes": {"gitea": route}, "approvers": None})
        await gitea.send_webhooks_to(f"{webhook.url}/gitea", SECRET)
        night = Night(rig, model, webhook, gitea, origin, place, telegram.person(111, "ada"))
        night.store_login(PASSWORD)
        yield night
        for message in night.ada.chat.sent:
            print(f"--- {message.id}", message.text or message.file_name, *labels(message), sep="\n")
        await rig.close()
    await until(lambda: not place.processes(), PATIENCE_S)


@pytest.mark.timeout(900)
async def test_a_night_of_failing_builds_is_settled_by_taps_and_leaves_the_checkout_alone(night):
    before = every_byte(night.place.folder)
    assert PASSWORD not in str(before)
    await night.start_hub()

    await two_failures_bring_two_reviews_and_no_other_prompt(night)
    await night.restart_hub()
    await one_tap_pushes_a_fix_to_its_branch(night)
    await the_fix_passes_and_only_its_incident_resolves(night)
    await the_other_fix_is_discarded(night)

    await night.fail("refunds")
    await night.gitea.protect("refunds")
    await doctor_says_whether_git_can_push(night)
    await a_change_is_kept_while_git_has_no_credentials(night)
    await a_protected_branch_is_refused_and_a_new_one_takes_the_change(night)

    assert every_byte(night.place.folder) == before
    assert [each["tool_name"] for each in await night.listed("audit")] == ["Push"] * 5
    assert len([each for each in night.ada.chat.texts() if "a change for you to review" in each]) == 5
    assert PASSWORD not in "".join([*night.ada.chat.texts(), night.rig.log(), json.dumps(night.model.requests)])


async def two_failures_bring_two_reviews_and_no_other_prompt(night):
    await night.fail("discounts", "invoices")
    for branch in ("discounts", "invoices"):
        card = await night.review(branch)
        assert labels(card) == ["Push", "Discard"] and "⚠️" not in card.text
        assert f"Check passed: {CHECK}" in card.text and f"Push goes to the branch: {branch}" in card.text
        assert f"-    return a {OPERATORS[branch]} b\n+    return a + b" in card.text
        assert night.origin.tips()[branch] == night.failing[branch]
    assert [each["tool_name"] for each in await night.listed("audit")] == ["Push", "Push"]
    assert len(await night.listed("incidents")) == 2


async def one_tap_pushes_a_fix_to_its_branch(night):
    card = await night.review("discounts")
    shown = re.search(r"Commit: (\w+)", card.text)[1]
    night.ada.tap(card, "Push")
    notice = await night.told(f"Pushed {shown[:7]} to discounts")
    pushed = night.origin.tips()["discounts"]
    assert pushed.startswith(shown) and night.origin.show("discounts", "@:shop.py") == GOOD.strip()
    facts = night.origin.show("discounts", "--name-only", "--format=%P %an", "@")
    assert facts.split() == [night.failing["discounts"], "Ada", "shop.py"]
    await night.assert_opens_a_pull_request(notice, into="main", branch="discounts")
    [record] = [each for each in await night.listed("audit") if each["verdict"]]
    assert record["input"] == {"commit": pushed, "branch": "discounts", "remote": night.gitea.remote}
    assert (record["actor"], record["outcome"]) == ("telegram:111", "pushed by ada")


async def the_fix_passes_and_only_its_incident_resolves(night):
    pushed = night.origin.tips()["discounts"]
    assert len(await night.listed("incidents")) == 2
    await night.gitea.set_status(pushed, "success", "1 passed")
    await night.told(f"worked: {pushed[:7]} has passed on discounts")
    await night.told("Recovered: ")
    [still_open] = await night.listed("incidents")
    assert still_open["link"].endswith(night.failing["invoices"][:7])


async def the_other_fix_is_discarded(night):
    tips = night.origin.tips()
    card = await night.review("invoices")
    night.ada.tap(card, "Discard")
    await until(lambda: "discarded by ada" in card.text and not card.buttons, PATIENCE_S)
    assert sorted(night.place.states().values()) == ["discarded", "passed"]
    assert night.origin.tips() == tips and tips["invoices"] == night.failing["invoices"]
    assert len(await night.listed("incidents")) == 1


async def doctor_says_whether_git_can_push(night):
    await night.review("refunds")  # The task needs the credentials until then.
    tips = night.origin.tips()
    assert f"git can push api to {night.gitea.remote}" in await night.doctor_on_git()
    night.store_login(await night.gitea.token("read:repository"))
    assert "git cannot push api: your git credentials do not allow that" in await night.doctor_on_git()
    night.store_login(None)
    assert "git cannot fetch api: git has no credentials" in await night.doctor_on_git()
    assert night.origin.tips() == tips


async def a_change_is_kept_while_git_has_no_credentials(night):
    card = await night.review("refunds")
    commit = re.search(r"Commit: \w+", card.text)[0]
    night.ada.tap(card, "Push")
    again = await night.review("refunds", "pushed nothing: git has no credentials")
    assert "The change is kept." in again.text and commit in again.text
    assert "Push goes to the branch: refunds" in again.text and "fatal" not in again.text
    night.store_login(PASSWORD)


async def a_protected_branch_is_refused_and_a_new_one_takes_the_change(night):
    tips = night.origin.tips()
    card = await night.review("refunds", "git has no credentials")
    shown = re.search(r"Commit: (\w+)", card.text)[1]
    night.ada.tap(card, "Push")
    again = await night.review("refunds", "pushed nothing: the branch refunds is protected (the server says: Not")
    assert "The change is kept." in again.text and night.origin.tips() == tips
    branch = re.search(r"Push creates the branch: (channelkit/\S+)", again.text)[1]

    night.ada.tap(again, "Push")
    notice = await night.told(f"Pushed {shown[:7]} to {branch}")
    now = night.origin.tips()
    pushed = now.pop(branch)
    assert pushed.startswith(shown) and now == tips and now["refunds"] == night.failing["refunds"]
    await night.assert_opens_a_pull_request(notice, into="refunds", branch=branch)

    await night.gitea.set_status(pushed, "success", "1 passed")
    await night.told(f"passes, and needs merging: {shown[:7]} has passed on {branch}")
    assert len(await night.listed("incidents")) == 2
