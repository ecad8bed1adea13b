"""An app's chat commands: who may use them, what they are given, and what the chat is told."""

import asyncio

import pytest

from channelkit import Attachment, Context, Rejected, Room
from channelkit.testing import until

ROOM = Room("room1")


@pytest.fixture
def ran(rig, chat, app):
    """The words of each /deploy that has run."""
    ran = []

    @app.command("deploy_v2", help="Deploy a branch", argument="BRANCH")
    async def deploy(ctx: Context, words: str) -> None:
        ran.append(words)
        await ctx.reply(f"Deploying {words}")

    @app.command(for_approvers=False)
    def oncall(ctx):
        """Say who is on call."""
        return f"{ctx.user} ({ctx.sender}) asks in {ctx.chat_id}, for “{ctx.session}” in “{ctx.project}”"

    @app.command("crash", for_approvers=False)
    async def crash(words):
        raise Rejected("there is no such branch") if words else KeyError("the-private-detail")

    rig.write_access("chat", allowFrom=["1", "2"], groups={"room1": {"requireMention": False}})
    rig.add(app)
    return ran


async def test_a_command_gets_its_words_and_they_stay_text(rig, chat, ran):
    words = "**main** [here](https://example.com)\nand more"
    assert (await chat.say(f" /Deploy_V2 {words} ")).status == "handled"
    _, reply = await chat.shown("Deploying")
    assert (ran, reply.text, reply.spans, rig.events()) == ([words], f"Deploying {words}", (), [])


async def test_the_context_names_the_chats_session(rig, chat, ran):
    await chat.say("/oncall", "2")
    await chat.shown("user2 (2) asks in chat:2, for “” in “”", "2")
    await rig.session("chat", name="api")
    await chat.say("/oncall", "2", room=ROOM)
    await chat.shown("user2 (2) asks in chat:room1, for “api” in “project”", "room1")


async def test_help_lists_what_each_person_may_use(chat, ran):
    await chat.say("/help", "1")
    await chat.say("/help", "2")
    to_approver, to_other = [(await chat.shown("/status", each))[1].text for each in "12"]
    assert "\n/deploy_v2 BRANCH: Deploy a branch\n/oncall: Say who is on call\n" in to_approver
    assert "/oncall: " in to_other
    assert "/deploy_v2" not in to_other
    assert [each.name for each in await chat.core.commands()][-3:] == ["deploy_v2", "oncall", "crash"]


@pytest.mark.parametrize(
    ("sender", "fields", "status"),
    [
        ("2", {}, "handled"),
        ("9", {}, "refused"),
        ("1", {"forwarded": True}, "accepted"),
        ("1", {"edited": True}, "accepted"),
        ("1", {"bot": True}, "accepted"),
        ("1", {"attachments": (Attachment(name="a.txt", content=b"a"),)}, "handled"),
    ],
)
async def test_only_an_approvers_own_plain_message_runs_it(chat, ran, sender, fields, status):
    assert (await chat.say("/deploy_v2 bad", sender, **fields)).status == status
    await chat.say("/deploy_v2 good")
    await chat.shown("Deploying good")
    assert ran == ["good"]


async def test_nobody_runs_it_while_the_settings_have_a_mistake(rig, chat, ran):
    (rig.bridge_folder("chat") / "access.json").write_text("{")
    await chat.say("/deploy_v2 main")
    await chat.shown("Nobody can approve for now")
    assert ran == []


async def test_a_repeated_message_runs_it_once_even_after_a_restart(rig, chat, ran):
    await chat.say("/deploy_v2 main", id="same")
    await chat.shown("Deploying main")
    await rig.stop()
    await rig.start("chat")
    assert (await chat.say("/deploy_v2 main", id="same")).status == "duplicate"
    await chat.say("/deploy_v2 next")
    await chat.shown("Deploying next")
    assert ran == ["main", "next"]


async def test_words_that_it_cannot_take_are_not_ignored(chat, ran):
    await chat.say("/oncall tomorrow")
    await chat.shown("/oncall takes no words after it, so it was not run.")


async def test_only_an_approver_in_private_sees_an_unexpected_error(rig, chat, ran):
    await chat.say("/crash politely", "2")
    await chat.shown("/crash: there is no such branch", "2")
    assert rig.app_status("ops")["state"] == "running"
    await chat.say("/crash", "2")
    await chat.say("/crash", "1", room=ROOM)
    await chat.say("/crash", "1")
    for where in ("2", "room1"):
        assert "private-detail" not in (await chat.shown("/crash failed", where))[1].text
    await chat.shown("The command /crash of the app ops failed: KeyError: 'the-private-detail'")
    await chat.say("/status")
    await chat.shown("App ops: the command /crash failed")


async def test_a_command_that_hangs_is_ended_and_one_sender_cannot_pile_them_up(rig, chat, app):
    cancelled = []

    @app.command(for_approvers=False, timeout_s=60)
    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    rig.add(app)
    for _ in range(11):
        await chat.say("/hang", "2")
    await chat.say("/hang", "1")
    await chat.shown("10 of your commands are still running", "2")
    await rig.clock.advance(61)
    await chat.shown("The command /hang of the app ops did not finish in 60 s")
    await until(lambda: len(cancelled) == 11)


async def test_replies_keep_their_order_are_split_and_have_no_credentials(rig, chat, app):
    @app.command
    async def logs(ctx):
        for number in range(45):
            await ctx.reply(f"line {number}")
        await ctx.reply("word " * 900 + "https://ops:hunter2hunter2@db/prod")
        await ctx.reply("**done**", markdown=True)

    rig.add(app)
    await chat.say("/logs")
    _, last = await chat.shown("done")
    assert chat.texts()[:45] == [f"line {number}" for number in range(45)]
    assert (len(chat.texts()), last.text, last.spans[0].style) == (49, "done", "bold")
    assert "hunter2" not in str(chat.texts())


async def test_a_removed_sender_gets_no_more_replies(rig, chat, app, released):
    @app.command(for_approvers=False)
    async def slow(ctx):
        await ctx.reply("first")
        await asyncio.to_thread(released.wait)
        try:
            await ctx.reply("second")
        except Rejected as refusal:
            refusals.append(str(refusal))

    refusals = []
    rig.add(app)
    await chat.say("/slow", "2")
    await chat.shown("first", "2")
    rig.write_access("chat", allowFrom=["1"])
    released.set()
    assert "not allowlisted" in (await until(lambda: refusals))[0]
    assert chat.texts("2") == ["first"]


@pytest.mark.parametrize("is_async", [True, False])
async def test_a_reply_that_is_not_awaited_is_an_error(rig, chat, app, is_async):
    def plain(ctx):
        ctx.reply("Never sent.")

    async def forgetful(ctx):
        plain(ctx)

    app.command("hello")(forgetful if is_async else plain)
    rig.add(app)
    await chat.say("/hello")
    await chat.shown("write `await ctx.reply(…)`, in an async def")


async def test_a_command_can_reply_from_a_task_or_a_thread_and_return_json(rig, chat, app):
    tasks = []

    @app.command
    async def later(ctx):
        tasks.append(asyncio.create_task(ctx.reply("From a task.")))

    @app.command
    def plain(ctx):
        asyncio.run(ctx.reply("From a thread."))
        return {"pods": 2}

    rig.add(app)
    await chat.say("/later")
    await chat.say("/plain")
    for text in ("From a task.", "From a thread.", '{"pods":2}'):
        await chat.shown(text)
    assert rig.app_status("ops")["state"] == "running"


async def test_the_chat_hears_that_a_stop_has_cut_its_command_short(rig, chat, app):
    @app.command
    async def deploy(ctx):
        await ctx.reply("Deploying.")
        await asyncio.Event().wait()

    rig.add(app)
    await chat.say("/deploy")
    await chat.shown("Deploying.")
    await rig.stop()
    await rig.start("chat")
    await chat.shown("/deploy was cut short, since the hub stopped.")
