"""The frames and routes that scripts use."""

from pathlib import Path

import aiohttp

from channelkit.testing.waiting import until
from channelkit_bridges.fakechat.limits import FILE_BYTES, FRAME_BYTES, LONGEST_TEXT
from tests.fakechat.client import BEARER


def inbox(rig):
    return list(rig.home.glob("inbox/*"))


async def test_a_client_of_the_official_plugin_gets_only_the_frames_that_it_knows(rig, running, host):
    await host.call("reply", chat_id="web", text="before it connected")
    socket = await running.connect("")
    await socket.raw.send_json({"id": "u1", "text": "hello"})
    event = await host.next_event()
    assert {"chat_id": "fakechat:web", "user": "web", "message_id": "u1"}.items() <= event.meta.items()
    (rig.project / "out.txt").write_text("result")
    await host.reply(event, "**hi**", reply_to="u1", files=["out.txt"])
    reply = await socket.expect(type="msg", text="**hi**", replyTo="u1")
    await host.call("edit_message", chat_id="web", message_id=reply["id"], text="bye")
    await socket.expect(type="edit", id=reply["id"], text="bye")
    assert [(each["type"], each["from"]) for each in socket.frames] == [
        (kind, "assistant") for kind in ("msg", "msg", "edit")
    ]
    file = socket.frames[1]["file"]
    assert (file["name"], (await running.request("GET", file["url"])).body) == ("out.txt", b"result")

    assert (await running.upload([("in.txt", b"data")], id="u2", text="")).status == 204
    path = Path((await host.next_event()).meta["file_path"])
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"data", 0o600)
    assert (await running.request("POST", "/upload", data={"text": "not multipart"})).status == 204


async def test_a_socket_resumes_after_a_restart_with_nothing_missed_or_repeated(rig, running):
    socket = await running.connect()
    await socket.ask(text="0")
    seq = (await socket.expect(type="msg"))["seq"]
    await rig.stop()
    await until(socket.reading.done)
    await rig.start("fakechat")
    other = await running.connect("")
    for number in range(1, 121):
        await other.raw.send_json({"text": number})
    resumed = await running.connect(f"?after={seq}")
    await resumed.expect(text="120")
    assert [each["text"] for each in resumed.frames if each.get("from") == "user"] == list(map(str, range(1, 121)))


async def test_a_malformed_frame_gets_an_error_and_the_socket_stays_open(rig, running):
    socket = await running.connect()
    for raw in ("{", "[]", "null", "[" * 100_000, '{"text": "\\ud800"}'):
        await socket.raw.send_str(raw)
    await socket.raw.send_bytes(b"\xff")
    await until(lambda: sum("must be a JSON object" in each.get("error", "") for each in socket.frames) == 6)
    for frame, cause in (
        ({}, "text: must not be blank"),
        ({"text": ["a"]}, "text: "),
        ({"text": "a" * (LONGEST_TEXT + 1)}, "text: "),
        ({"text": "a", "id": "i" * 101}, "id: "),
        ({"text": "a", "id": "claude-1"}, "id: must not start"),
        ({"type": {}}, "type: must be one of"),
        ({"type": "tap"}, "data: "),
        ({"type": "edit", "id": "none", "text": "a"}, "id: you have sent no such message"),
        ({"type": "reaction", "id": "none", "emoji": "👍"}, "id: this chat has no such message"),
    ):
        assert (await socket.ask(**frame))["error"].startswith(cause)
    assert (await socket.ask(type="tap", data="junk"))["text"] == "That button no longer works."
    assert (await socket.ask(text="fine"))["status"] == "accepted"
    assert [event.content for event in rig.events()] == ["fine"]
    assert "level=error" not in rig.log()


async def test_an_oversized_frame_closes_the_socket_with_1009(running):
    socket = await running.connect("")
    # Only its header, so that the answer is not lost in a reset.
    transport = socket.raw._response.connection.transport
    transport.write(b"\x81\xff" + (FRAME_BYTES + 1).to_bytes(8) + b"mask")
    await socket.reading
    assert socket.raw.close_code == aiohttp.WSCloseCode.MESSAGE_TOO_BIG


async def test_a_bad_upload_gets_an_error_and_leaves_no_file(rig, running):
    async def cause(response):
        return response.status, (await response.json())["error"]

    half = bytes(FILE_BYTES // 2 + 1)
    assert await cause(await running.upload([("a", half), ("b", half)])) == (
        413,
        "the upload is too large: a message's files may total 50 MiB at most",
    )
    assert await cause(await running.upload([("a", b"1")] * 11)) == (413, "a message may have at most 10 files")
    assert await cause(await running.upload(text=" ")) == (400, "text: must not be blank")
    assert (await running.upload([("a", b"1")], id="i" * 101)).status == 400
    assert (await running.request("POST", "/upload", json={"text": "a"})).status == 400
    start = b"--x\r\nContent-Disposition: form-data; name="
    for body in (b"junk", start + b'"file"; filename="a"\r\n\r\ncut off', start + b'"text"\r\n\r\n\xff\r\n--x--\r\n'):
        headers = BEARER | {"Content-Type": "multipart/form-data; boundary=x"}
        assert (await running.request("POST", "/upload", headers, data=body)).status == 400
    assert (rig.events(), inbox(rig)) == ([], [])


async def test_a_repeated_upload_keeps_one_file_and_a_reused_id_is_an_error(rig, running):
    for _ in range(2):
        assert (await running.upload([("a.txt", b"1")], id="1", text="one")).status == 204
    assert (await running.upload([("a.txt", b"1")], id="1", text="another")).status == 409
    (sent,) = await running.history()
    assert (await running.request("GET", sent["file"]["url"])).body == b"1"
    assert len(rig.events()) == len(inbox(rig)) == 1


async def test_history_keeps_only_the_last_edit_and_claude_can_touch_only_what_exists(running, host):
    socket = await running.connect()
    await host.call("reply", chat_id="web", text="0")
    reply = await socket.expect(type="msg")
    for number in range(1, 6):
        await host.call("edit_message", chat_id="web", message_id=reply["id"], text=str(number))
    assert [(each["type"], each["text"]) for each in await running.history()] == [("msg", "0"), ("edit", "5")]
    assert (await socket.ask(type="edit", id=reply["id"], text="forged"))["type"] == "error"
    assert (await host.call("react", chat_id="web", message_id="none", emoji="👍")).is_error
    assert (await host.call("reply", chat_id="fakechat:other", text="hi")).is_error


async def test_an_edit_cannot_answer_a_prompt(running, host):
    socket = await running.connect()
    await socket.ask(id="1", text="hello")
    request_id = host.ask_permission()
    await socket.expect(kind="prompt")
    assert (await socket.ask(type="edit", id="1", text=f"yes {request_id}"))["status"] == "forbidden"
    assert host.verdicts == []


async def test_replies_keep_their_formatting_when_the_core_adds_a_heading(rig, running, host):
    await rig.session("fakechat", name="second")
    await host.call("reply", chat_id="web", text="*a* <b>\n```\nx < y\n```\n[c](https://example.test/?a&b)")
    (reply,) = await running.history()
    assert reply["html"].startswith("<p><strong>[project]</strong></p>\n<p><em>a</em> &lt;b&gt;</p>\n<pre><code>")


async def test_bad_positions_and_unknown_events_are_named(running):
    for path in ("/history?before=x", "/ws?after=-1", "/ws"):
        assert (await running.request("GET", path)).status == 400
    for method, path in (("GET", "/events/e1"), ("POST", "/events/e1/replay"), ("DELETE", "/history")):
        assert (await running.request(method, path)).status == 404


async def test_a_form_is_read_as_utf_8_whatever_codec_it_names(rig, running):
    headers = BEARER | {"Content-Type": "application/x-www-form-urlencoded; charset=punycode"}
    assert (await running.request("POST", "/upload", headers, data=b"text=caf%C3%A9")).status == 204
    assert (await running.request("POST", "/upload", headers, data=b"text=caf%E9")).status == 400
    assert [event.content for event in rig.events()] == ["café"]
