"""Each thing has one owner, so that a change to it touches few files."""

import ast
import re
from dataclasses import fields
from pathlib import Path

import pytest

import channelkit
from channelkit.inbound import chat_commands
from channelkit.notices.owing import owe
from channelkit.sessions.session import SavedSession, Session
from channelkit.store.notices import APPROVERS
from channelkit.testing import until

CORE = Path(channelkit.__file__).parent
SESSION_FIELDS = {each.name for kind in (Session, SavedSession) for each in fields(kind)}
CHANGING_METHODS = {"add", "append", "clear", "discard", "pop", "remove", "update"}


def modules_outside(*packages):
    return [path for path in CORE.rglob("*.py") if path.relative_to(CORE).parts[0] not in packages]


def changed_attributes(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            yield node.value
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in CHANGING_METHODS:
            yield node.func.value


def test_only_the_sessions_package_changes_a_session():
    found = [
        f"{path.name}: {ast.unparse(node)}"
        for path in modules_outside("sessions")
        for node in changed_attributes(path)
        if getattr(node, "attr", "") in SESSION_FIELDS and re.search(r"\b(session|memory)$", ast.unparse(node.value))
    ]
    assert found == []


def test_only_the_dispatcher_queues_a_notice():
    callers = [path.name for path in modules_outside() if ".add_notice(" in path.read_text()]
    assert callers == ["dispatcher.py"]


async def test_a_new_reason_needs_only_its_wording_and_a_call(rig, chat):
    store = rig._hub._parts.store
    await store.commit(lambda: owe(store, "disk_is_low", APPROVERS, "The disk is low.", gate="approver"))
    assert (await until(chat.texts), chat.texts("2")) == (["The disk is low."], [])


@pytest.fixture
def new_command():
    chat_commands._command("ping", "Check that the hub answers", argument="WORD")(
        lambda asked: f"pong {asked.argument}"
    )
    yield
    del chat_commands.DECLARED["ping"]


async def test_a_new_command_needs_only_its_declaration(rig, chat, new_command):
    for sender in "12":
        await chat.say("/ping once", sender)
        await chat.say("/help", sender)
    await until(lambda: len(chat.sent) == 4)
    assert (chat.texts()[0], chat.texts("2")[0]) == ("pong once", "Only an approver can do that.")
    assert ["/ping WORD: Check that" in chat.texts(each)[1] for each in "12"] == [True, False]
    assert "ping" in [each.name for each in channelkit.chat_commands()]
