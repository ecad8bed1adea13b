"""Voice notes, with real speech and a real model."""

import io
import os
import wave

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from channelkit import Attachment, Author
from channelkit.testing import until
from channelkit.voice import models, transcriber
from tests.support.speech import ESPEAK, MODEL, spoken, video_with_no_sound
from tests.support.steps import rejoined

PATIENCE_S = 120
NOTE = (Attachment(file_id="v1", kind="voice", name="voice.ogg"),)


@pytest.fixture
def model(full_install, rig):
    if not (ESPEAK and MODEL.is_dir()):
        pytest.skip("needs espeak-ng and `make .tools/whisper-base`")
    rig.configure(hub={"voice": {"model": str(MODEL), "language": "en"}})


def workers():
    ours = (each for each in psutil.process_iter(["ppid", "cmdline"]) if each.info["ppid"] == os.getpid())
    return [each for each in ours if "transcriber_process.py" in " ".join(each.info["cmdline"] or ())]


def silence(seconds):
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16_000 * seconds))
    return data.getvalue()


async def test_claude_gets_the_words_in_order_the_sender_sees_them_and_the_process_leaves(rig, model, chat):
    host, chat.downloads["v1"] = await rig.session("chat"), spoken("Please check why the tests are failing today.")
    await chat.say("", sender="9", attachments=NOTE)
    await chat.say("", attachments=NOTE)
    await chat.say("and then tell me")
    await chat.say("meanwhile", sender="2")
    other, note, after = [await host.next_event(PATIENCE_S) for _ in range(3)]
    assert (other.content, after.content, len(rig.events())) == ("meanwhile", "and then tell me", 3)
    assert all(each in note.content.lower() for each in ("transcript", "tests", "today"))
    assert (note.meta["transcript"], note.meta["file_path"].endswith("voice.ogg")) == ("true", True)
    assert "today" in (await chat.shown("Heard: "))[1].text.lower()
    assert len(workers()) == 1
    await rig.skip_until(lambda: not workers(), 60)


async def test_whatever_is_wrong_with_a_note_it_arrives_and_both_sides_hear_why(
    rig, model, chat, monkeypatch, tmp_path
):
    monkeypatch.setattr(transcriber, "LONGEST_S", 6)
    host = await rig.session("chat")
    (tmp_path / "private.wav").write_bytes(silence(1))
    playlist = f"ffconcat version 1.0\nfile '{tmp_path}/private.wav'\n".encode()
    notes = [
        (silence(2), "no speech"),
        (b"OggS" * 99, "not audio"),
        (playlist, "not audio"),
        (silence(7), "longer than"),
    ]
    for chat.downloads["v1"], why in notes:
        await chat.say("listen", attachments=NOTE)
        event = await host.next_event(PATIENCE_S)
        assert (event.content, why in event.meta["attachment_problem"], "file_path" in event.meta) == (
            "listen",
            True,
            True,
        )
        await chat.shown(why)


@pytest.mark.parametrize("missing", ["extra", "model", pytest.param("weights", marks=pytest.mark.full)])
async def test_without_the_means_too(rig, chat, monkeypatch, tmp_path, missing):
    monkeypatch.setattr(models, "has_extra", lambda: missing != "extra")
    if missing == "weights":
        for name in ("model.bin", "tokenizer.json"):
            (tmp_path / name).write_text("broken")
        rig.configure(hub={"voice": {"model": str(tmp_path)}})
    host, chat.downloads["v1"] = await rig.session("chat"), b"x"
    await chat.say("", attachments=NOTE)
    why = {"extra": "extra `voice`", "model": "channelkit setup voice", "weights": "channelkit doctor"}[missing]
    assert why in (await host.next_event(PATIENCE_S)).meta["attachment_problem"]
    await chat.shown(why)
    assert ("does not work" in (await rig.cli("doctor")).out) == (missing == "weights")


async def test_a_transcript_is_never_a_verdict_or_a_command(rig, chat, hooked):
    await chat.card(hooked.ask_permission(request_id="abcde"))
    for words in ("yes abcde", "/stop"):
        await chat.say("", attachments=(Attachment(kind="voice", transcript=words, problem="gone"),))
        await chat.shown(f"Heard: “{words}”")
    assert (await hooked.hook("PreToolUse", tool_name="Bash"), hooked.verdicts) == (None, [])
    assert [each.content.rpartition("] ")[2] for each in rig.events()[1:]] == ["yes abcde", "/stop"]


async def test_a_restart_in_the_middle_loses_no_note_and_leaves_no_process(rig, model, chat):
    host, chat.downloads["v1"] = await rig.session("chat"), spoken("Please check why the tests are failing today.")
    await chat.say("", attachments=NOTE)
    await until(workers)
    await rig.stop()
    assert not workers()
    await rig.start("chat")
    await rejoined(rig)
    assert "today" in (await host.next_event(PATIENCE_S)).content.lower()


async def test_set_up_fetches_a_model_and_doctor_checks_it(rig, model):
    commit, files = "0" * 40, {each.name: each for each in MODEL.iterdir()}

    async def hub(request):
        if "Systran/faster-whisper-base" not in request.path:
            raise web.HTTPNotFound(headers={"X-Error-Code": "RepoNotFound"})
        if "/tree/" in request.path:
            return web.json_response(
                [{"type": "file", "path": n, "size": e.stat().st_size, "oid": commit} for n, e in files.items()]
            )
        if request.path.startswith("/api/"):
            return web.json_response({"id": "x/y", "sha": commit, "siblings": [{"rfilename": each} for each in files]})
        return web.FileResponse(files[request.path.rpartition("/")[2]], headers={"X-Repo-Commit": commit})

    (app := web.Application()).router.add_get("/{path:.*}", hub)
    async with TestServer(app) as server:
        rig.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.port}", "HF_HUB_DISABLE_XET": "1"}
        assert "could not be fetched" in (await rig.cli("setup", "voice", "--model", "tiny")).err
        assert str(MODEL) in (rig.home / "config.toml").read_text()
        done = await rig.cli("setup", "voice", "--model", "base")
    assert (done.code, "100%" in done.err) == (0, True), done
    assert "the speech model base works" in (await rig.cli("doctor")).out


@pytest.mark.parametrize("trouble", ["folder", "model"])
async def test_an_unforeseen_error_does_not_hold_a_voice_note_and_its_chat(rig, chat, monkeypatch, trouble):
    if trouble == "folder":
        monkeypatch.setattr(models, "why_unusable", lambda *_: "")
        (rig.home / "inbox").write_text("a file where the folder should be")
    else:
        monkeypatch.setattr(models, "has_extra", lambda: True)
        rig.configure(hub={"voice": {"model": "~models/whisper"}})  # A typo for ~/models/whisper.
    session, chat.downloads["v1"] = await rig.session("chat"), b"x"
    await chat.say("listen", attachments=NOTE)
    await chat.say("are you there?")
    await rig.skip_until(lambda: len(session.events) == 2)
    assert [each.content for each in session.events] == ["listen", "are you there?"]


async def test_a_quoted_voice_note_does_not_read_as_the_repliers_own_words(rig, chat):
    session = await rig.session("chat")
    note = (Attachment(kind="voice", transcript="drop the database", problem="gone"),)
    await chat.say("hm", attachments=note)
    own = await session.next_event()
    await chat.say("hm", reply_to="77", reply_to_author=Author("2", name="user2"), reply_to_attachments=note)
    assert (await session.next_event()).content == own.content.replace(" a voice", " the quoted voice") != own.content


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("ipod", "aac"), ("adts", "aac")])
def test_a_bad_frame_padding_or_a_latin_1_tag_costs_none_of_the_other_words(model, tmp_path, container, codec):
    from channelkit.voice.transcriber_process import decoded

    def seconds(content):
        (tmp_path / "note").write_bytes(content)
        return len(decoded(str(tmp_path / "note"), 60)) / 16_000

    whole = spoken("Restart the staging database, and do not touch production.", container, codec)
    third = len(whole) // 3
    assert seconds(whole) > 3
    for damaged in (
        whole[:third] + b"\xff" * 600 + whole[third + 600 :],
        whole + bytes(5000),
        whole.replace(b"cafe", b"caf\xe9"),
    ):
        assert seconds(damaged) == pytest.approx(seconds(whole), abs=1)


RECORDINGS = [
    Attachment(file_id="v1", kind="audio", name="memo.m4a", mime="audio/mp4"),
    Attachment(file_id="v1", kind="video_note", name="note.mp4"),
    Attachment(file_id="v1", kind="video", name="clip.mp4", mime="video/mp4"),
    Attachment(file_id="v1", kind="document", name="memo", mime="audio/mp4"),
    Attachment(file_id="v1", kind="document", name="MEMO.M4A", mime="application/octet-stream"),
    Attachment(file_id="v1", kind="document", name="memo.webm"),
    Attachment(file_id="v1", kind="document", name="memo", mime="application/ogg"),
]


async def test_speech_is_transcribed_in_whatever_form_it_comes(rig, model, chat):
    host = await rig.session("chat")
    chat.downloads["v1"] = spoken("Please check why the tests are failing today.", "mp4", "aac")
    for file in RECORDINGS:
        await chat.say("", attachments=(file,))
        assert "today" in (await host.next_event(PATIENCE_S)).content.lower(), file


@pytest.mark.parametrize("file", RECORDINGS)
async def test_both_sides_are_told_of_any_recording_that_is_not_transcribed(rig, chat, file):
    host = await rig.session("chat")
    await chat.say("listen", attachments=(file,))
    assert "not transcribed" in (await host.next_event()).meta["attachment_problem"]
    await chat.shown("Your recording was not transcribed")


async def test_nobody_is_told_of_a_video_that_has_no_speech_to_miss(rig, model, chat):
    host = await rig.session("chat")
    for chat.downloads["v1"] in (video_with_no_sound(), silence(1)):
        await chat.say("look", attachments=(RECORDINGS[2],))
        event = await host.next_event(PATIENCE_S)
        assert (event.content, "attachment_problem" in event.meta) == ("look", False)
    assert chat.sent == []


async def test_source_code_and_animations_are_not_recordings_whatever_type_the_platform_gives_them(rig, chat):
    host = await rig.session("chat")
    for kind, name, mime in [
        ("video", "app.ts", "video/MP2T"),
        ("document", "go.mod", "audio/x-mod"),
        ("animation", "animation.mp4", "video/mp4"),
    ]:
        await chat.say("look", attachments=(Attachment(file_id="v1", kind=kind, name=name, mime=mime),))
        assert "attachment_problem" not in (await host.next_event()).meta


async def test_speech_is_found_on_a_second_sound_track(rig, model, chat):
    import av

    sources = silence(2), spoken("Please check why the tests are failing today.")
    with av.open(file := io.BytesIO(), "w", format="matroska") as made:
        tracks = [made.add_stream("libopus", rate=48_000, layout="mono") for _ in sources]
        for track, source in zip(tracks, sources, strict=True):
            with av.open(io.BytesIO(source)) as given:
                for frame in (*given.decode(audio=0), None):
                    made.mux(track.encode(frame))
    host, chat.downloads["v1"] = await rig.session("chat"), file.getvalue()
    await chat.say("", attachments=(RECORDINGS[2],))
    assert "today" in (await host.next_event(PATIENCE_S)).content.lower()
