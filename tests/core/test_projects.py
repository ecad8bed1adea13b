"""Which session gets an event: ties follow the folder, a repository's news its checkout, and the living go first."""

import asyncio
import os
import signal

import pytest

from channelkit import Message
from channelkit.sessions.projects import repos_of
from channelkit.testing import until
from tests.support.steps import settle


async def leave(rig, *hosts):
    remaining = len(rig.status()["sessions"]) - len(hosts)
    for host in hosts:
        await host.close()
    await rig.skip_until(lambda: len(rig.status()["sessions"]) == remaining)


async def test_a_tie_follows_the_folder_and_not_the_order_of_starting(rig, chat, open_in):
    first, second = await open_in("work/app"), await open_in("play/app")
    await chat.say("/use app-2")
    await leave(rig, first, second)
    play, work = await open_in("play/app"), await open_in("work/app")
    await chat.say("hello")
    assert ((await play.next_event()).content, work.events) == ("hello", [])


async def test_a_name_tells_two_sessions_in_one_folder_apart(rig, chat, open_in):
    hosts = [await open_in("app", name=name) for name in ("left", "right")]
    await chat.say("/use right")
    await leave(rig, *hosts)
    elsewhere, left = await open_in("other", name="right"), await open_in("app", name="left")
    await chat.say("hello")
    right = await open_in("app", name="right")
    assert ((await right.next_event()).content, left.events, elsewhere.events) == ("hello", [], [])


async def test_a_message_keeps_the_destination_it_was_sent_under(rig, chat, open_in):
    api, web = await open_in("api"), await open_in("web")
    await chat.say("/use web")
    await leave(rig, web)
    await chat.say("for web")
    await chat.say("/use api")
    await chat.shown("will still go to “web”")
    await chat.say("for api")
    await api.next_event()
    await settle(rig)
    web = await open_in("web")
    assert ((await web.next_event()).content, [each.content for each in api.events]) == ("for web", ["for api"])


async def test_an_event_about_a_repository_goes_to_its_checkout(chat, open_in):
    api, web = await open_in("api", "git@github.com:acme/api.git"), await open_in("web", "https://github.com/Acme/Web")
    for repo, session, host in [("acme/web", "", web), ("acme/docs", "", api), ("acme/web", "api", api)]:
        await chat.core.receive(Message(f"{repo} {session}.", "1", meta={"repo": repo}, session=session))
        assert (await host.next_event()).content == f"{repo} {session}."


@pytest.mark.parametrize(
    ("config", "repos"),
    [
        ('[remote "origin"]\nurl = ssh://git@host:22/acme/web.git/\n', ["acme/web"]),
        (
            '\ufeff[remote "a"]\r\n URL="https://u:p@host/acme/web" # mine\r\n[remote "b"]\r\nurl=h:x/y',
            ["acme/web", "x/y"],
        ),
        ('[remote "a"]\nurl = /my code/acme/web.git ; mine\n', ["acme/web"]),
        ('[submodule "lib"]\nurl = https://host/acme/lib\n[remote "origin"]\n;url = h:acme/old\n', []),
    ],
)
def test_remotes_are_found_from_a_subfolder_and_from_a_worktree(tmp_path, config, repos):
    (tmp_path / "main/.git/worktrees/w").mkdir(parents=True)
    (tmp_path / "main/.git/config").write_text(config)
    (tmp_path / "main/.git/worktrees/w/commondir").write_text("../..\n")
    (tmp_path / "w").mkdir()
    (tmp_path / "w/.git").write_text(f"gitdir: {tmp_path}/main/.git/worktrees/w\n")
    assert [repos_of(str(tmp_path / each)) for each in ("main/src", "w")] == [repos, repos]


@pytest.mark.parametrize("stopped", ["with its connector", "alone"])
async def test_a_suspended_session_gives_way_and_takes_part_again(rig, chat, open_in, stopped):
    oldest, other = await open_in("api"), await open_in("web")
    await chat.say("before")
    await oldest.next_event()
    await rig.skip_until(lambda: rig.events()[0].state == "seen")
    (os.kill if stopped == "alone" else os.killpg)(oldest.process.pid, signal.SIGSTOP)
    try:
        await rig.skip_until(lambda: "suspended" in rig.status()["sessions"][0]["detail"], 0.25)
        await chat.say("meanwhile")
        await rig.clock.advance(15)
        assert (await other.next_event()).content == "meanwhile"
        assert rig.status()["sessions"][0]["state"] == "unresponsive"
    finally:
        os.killpg(oldest.process.pid, signal.SIGCONT)
    await rig.skip_until(lambda: rig.status()["sessions"][0]["state"] == "listening")
    await chat.core.receive(Message("after", "1"))
    await until(lambda: [each.content for each in oldest.events] == ["before", "after"])


async def test_made_up_repositories_do_not_end_routing_by_repository(rig, chat, open_in):
    _, web = await open_in("api"), await open_in("web", "host:acme/web")
    others = (Message("x", "2", digest_key="2", meta={"repo": f"other/r{n}"}) for n in range(500))
    await asyncio.gather(*map(chat.core.receive, others))
    await chat.core.receive(Message("web failed", "1", meta={"repo": "acme/web"}))
    assert (await web.next_event()).content == "web failed"


async def test_a_former_name_outlives_a_restart_and_ends_when_another_repository_takes_it(rig, chat, open_in):
    async def alert(name, repo_id):
        await chat.core.receive(Message(name, "1", meta={"repo": name}, repo_id=repo_id))

    await alert("acme/api", "7")
    await alert("acme/legacy", "7")
    for event in rig.events():
        await chat.core.cancel(event.event_id)
    await rig.stop()
    await rig.start("chat")
    web, api = await open_in("web", "git@host:acme/web"), await open_in("api", "git@host:acme/api")
    await alert("acme/legacy", "7")
    await api.next_event()
    await alert("acme/api", "8")
    await api.next_event()
    await alert("acme/legacy", "7")
    assert ((await web.next_event()).content, rig.status()["renamed"]) == ("acme/legacy", [])


async def test_two_senders_ids_for_repositories_are_kept_apart(chat, open_in):
    web, api = await open_in("web", "git@host:acme/web"), await open_in("api", "git@host:acme/api")
    await chat.core.receive(Message("one", "1", meta={"repo": "acme/api"}, repo_id="7"))
    await chat.core.receive(Message("two", "2", meta={"repo": "other/docs"}, repo_id="7"))
    assert [(await each.next_event()).content for each in (api, web)] == ["one", "two"]
