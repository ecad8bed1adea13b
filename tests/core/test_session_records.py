"""Which session is which, what it may be sent, and what is on disk about it. Each test takes the hub's steps itself."""

import pytest

from channelkit import Rejected
from channelkit.config.hub_settings import ProjectSettings
from channelkit.config.registry import LOCAL
from channelkit.sessions.observations import Interrupted, PromptSubmitted, TurnEnded
from channelkit.sessions.projects import Project
from channelkit.sessions.session import SavedSession, Session, Sessions
from channelkit.sessions.turn import SILENT_S, Phase, advance
from channelkit.store.chats import SessionSelector
from tests.support.bare_hub import Client

TYPED = PromptSubmitted(frozenset(), typed=True, has_transcript=True)


def on_disk(bare):
    return {each.name: each for each in Sessions(bare.parts.store)}


@pytest.mark.parametrize(
    ("folder", "name", "fits"),
    [
        ("", "", True),
        ("", "api-2", True),
        ("", "api", False),
        ("/api", "", True),
        ("/api", "api", True),
        ("/api", "docs", False),
        ("/docs", "api", False),
    ],
)
def test_a_tie_fits_by_folder_and_given_name_or_else_by_name(folder, name, fits):
    assert Session(1, "", SavedSession("api-2", "/api", 0, "api")).fits(SessionSelector(folder, name)) is fits


async def test_a_session_listens_only_through_a_server_that_is_enabled_for_the_bridge(bare):
    session, connect = bare.sessions["api"], bare.parts.sessions.connect
    off, on = Client("", [], enabled=False), Client("", [], bridges=frozenset({"webhook"}))
    await bare.commit(connect, session, [off, on])
    names = "chat", "webhook", LOCAL, "other"
    assert list(map(session.connection_for, names)) == [None, on, on, None]
    bare.parts.sessions.mark_ready(session, on)
    await bare.commit(connect, session, [])
    assert not session.ready
    assert list(map(on_disk(bare)["api"].listens_to, names)) == [False, True, True, False]
    assert list(map(session.serves, names)) == [True, True, True, False]


async def test_a_projects_terminals_are_the_sessions_that_are_present_in_its_folder_and_no_workers(bare, tmp_path):
    sessions, project = bare.parts.sessions, Project("p", "/p", tmp_path, ProjectSettings(path="/p", env_file="/key"))
    for name, folder in {"in": "/p/src", "beside": "/p2", "nowhere": "", "worker": "/p", "left": "/p"}.items():
        session = sessions.open(name, name, folder)
        session.saved.worker = "p" * (name == "worker")
        await bare.commit(sessions.connect, session, [Client(name, [])] * (name != "left"))
    assert [each.name for each in sessions.terminals_in(project)] == ["in"]


async def test_a_client_that_comes_back_keeps_its_record_and_its_private_turn_but_owes_no_answer(bare):
    sessions, old = bare.parts.sessions, bare.sessions["api"]
    assert (sessions.open("api", "renamed", "/"), old.saved.given_name) == (old, "api")

    def end_a_turn_and_leave_in_the_next():
        for observation in (TYPED, TurnEnded("secret", away=True), TYPED):
            sessions.observe(old, observation)
        assert on_disk(bare)["api"].turn == old.turn and old.turn.endings
        sessions.forget(old)

    await bare.commit(end_a_turn_and_leave_in_the_next)
    assert (list(on_disk(bare)), sessions.get(old.seq)) == (["docs"], None)
    await bare.commit(bare.connect, "api")
    await bare.commit(sessions.observe, old, TurnEnded())
    new = on_disk(bare)["api"]
    assert (new.seq, new.turn.phase, new.turn.private, new.turn.endings) == (old.seq, Phase.RUNNING, True, ())


async def test_a_turn_that_could_not_be_saved_is_told_to_the_connector_and_saved_later(bare):
    sessions, session = bare.parts.sessions, bare.sessions["api"]

    def observe_and_fail():
        sessions.observe(session, TYPED)
        raise Rejected("no")

    with pytest.raises(Rejected):
        await bare.commit(observe_and_fail)
    assert (session.connections[0].saves, on_disk(bare)["api"].turn.private) == ([False], False)
    for _ in range(2):
        await bare.commit(sessions.save_overdue)
    assert (session.connections[0].saves, on_disk(bare)["api"].turn.private) == ([False, True], True)


async def test_a_channel_is_on_only_once_shown_and_then_stays_on(bare):
    session, history = bare.sessions["api"], []
    for channel_on in (False, True, False):
        await bare.commit(bare.parts.evidence.note_responsive, session, channel_on=channel_on)
        history.append((on_disk(bare)["api"].saved.responsive, on_disk(bare)["api"].saved.channel_on))
    assert history == [(True, False), (True, True), (True, True)]
    assert bare.parts.evidence.pushed(session, ["e1", "nonsense"]) == []


async def test_a_turn_that_ran_at_a_restart_counts_as_active_from_then_and_not_for_ever(bare):
    await bare.commit(bare.parts.sessions.observe, bare.sessions["api"], TYPED)
    await bare.rig.clock.advance(SILENT_S)
    now, turn = bare.rig.clock.steady(), on_disk(bare)["api"].turn
    assert [turn.is_running(now + each * SILENT_S) for each in (0.5, 2)] == [True, False]
    assert advance(turn, Interrupted(now - 1), now).turn.phase is Phase.RUNNING


async def test_a_session_knows_its_repository_and_any_sign_of_life_ends_its_silence(bare, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git" / "config").write_text('[remote "a"]\nurl = git@host:Acme/api.git\n[remote "b"]\nurl = mirror\n')
    session = bare.parts.sessions.open("new", "", str(tmp_path))
    bare.parts.sessions.mark_silent(session, True)
    await bare.commit(bare.parts.evidence.note_responsive, session, channel_on=False)
    assert (session.saved.repos, session.unresponsive) == (["acme/api"], False)
