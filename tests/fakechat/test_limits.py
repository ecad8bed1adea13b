"""Large conversations, frames and uploads, and clients that never read."""

import json

import psutil
import pytest

from channelkit import Outgoing
from channelkit.testing import until
from channelkit_bridges.fakechat import files
from channelkit_bridges.fakechat.rendering import frame_content
from tests.fakechat.client import TOKEN
from tests.support.crowd import answer, get, is_closed
from tests.support.files import contents

MIB = 1024 * 1024
UPGRADE = ("Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", f"Sec-WebSocket-Key: {'A' * 22}==")
TEXTS = [letter * 900_000 for letter in "abcdefghijklmnopqrstuvwx"]


async def test_clients_that_never_read_cost_little_and_one_that_reads_gets_everything(rig, client, crowd):
    await rig.session("fakechat")
    await until(lambda: rig.bridge_status("fakechat")["state"] == "running")
    for text in TEXTS:
        await client.upload(text=text)
    hub = psutil.Process(rig.status()["hub"]["pid"])
    memory_before = hub.memory_info().rss
    for request in [get("/ws?after=0", TOKEN, *UPGRADE), get("/history", TOKEN)] * 10:
        await answer(await crowd.join(client.port, request))
    socket = await client.connect()
    await socket.expect(text=TEXTS[-1])
    assert [frame["text"] for frame in socket.frames if frame["type"] == "msg"] == TEXTS
    assert hub.memory_info().rss - memory_before < 100 * MIB


async def test_a_page_of_history_is_short_if_its_messages_are_long_and_paging_finds_them_all(running):
    for text in TEXTS[:6]:
        await running.upload(text=text)
    pages = [await running.get("/history")]
    while before := pages[0]["before"]:
        pages.insert(0, await running.get(f"/history?before={before}"))
    assert max(len(page["frames"]) for page in pages) == 2
    assert [frame["text"] for page in pages for frame in page["frames"] if frame["from"] == "user"] == TEXTS[:6]


async def test_an_event_comes_with_little_more_than_its_dialog_shows(rig, running):
    await running.upload(text=TEXTS[0])
    assert (await running.get(f"/events/{rig.events()[0].event_id}"))["content"] == TEXTS[0][:200_001]


async def test_a_frame_of_very_many_values_is_refused_and_text_that_looks_like_one_is_not(running):
    socket, values = await running.connect(), [["\\", '"']] * 50_000
    await socket.raw.send_json({"text": "x", "more": values})
    assert "too many values" in (await socket.expect(type="error"))["error"]
    assert (await socket.ask(text=json.dumps(values)))["status"] == "accepted"


async def test_unfinished_frames_share_a_budget_that_finished_ones_leave(running, crowd):
    socket, unfinished = await running.connect(), b"\x81\xff" + (8 * MIB - 1).to_bytes(8) + bytes(7 * MIB)
    for _ in range(5):
        assert (await socket.ask(type="ping", padding="x" * 7 * MIB))["type"] == "ack"
    stalled = [await crowd.join(running.port, get("/ws", TOKEN, *UPGRADE) + unfinished) for _ in range(5)]
    await answer(stalled[0], b"\r\n\r\n")
    await until(lambda: is_closed(stalled[0]))
    assert (await socket.ask(text="served"))["status"] == "accepted"


@pytest.mark.parametrize("kind", ["multipart/form-data; boundary=b", "application/x-www-form-urlencoded"])
async def test_uploads_that_stall_are_refused_and_give_way_to_the_next(rig, running, crowd, monkeypatch, kind):
    start = get("/upload", TOKEN, f"Content-Type: {kind}", "Content-Length: 9999").replace(b"GET", b"POST")
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="stalled.txt"\r\n\r\nstart'
    with monkeypatch.context() as patch:
        patch.setattr(files, "LONGEST_PAUSE_S", 0.1)
        for client in [await crowd.join(running.port, start + part) for _ in range(6)]:
            assert (await answer(client)).startswith(b"HTTP/1.1 408")
    assert (await running.upload(text="served")).status == 204
    assert not contents(rig.home, "*stalled.txt")


@pytest.mark.parametrize(
    "text", [("|" * 251 + "\n" + "|-" * 250 + "|\n" + "a\n" * 250 + "\n") * 12, "![" * 50_000], ids=["cells", "time"]
)
async def test_markdown_that_is_costly_to_render_is_whole_and_plain(text):
    content = await frame_content(Outgoing("web", text, markup="markdown"))
    assert (content["text"], content["html"][:100]) == (text, "")


async def test_a_long_real_table_is_still_rendered():
    text = "|a|b|c|d|e|\n|-|-|-|-|-|\n" + "|one|two|**three**|four|five|\n" * 1000
    assert (await frame_content(Outgoing("web", text, markup="markdown")))["html"].count("<td>") == 5000
