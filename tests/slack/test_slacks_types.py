"""Walks Slack's own description of its messages, `@slack/types`."""

import re

import pytest

from channelkit_bridges.slack import reading
from channelkit_bridges.slack.app import SlackBot
from tests.slack import emoji_table
from tests.support.shared import ROOT

TYPES = ROOT / ".tools/slack/node_modules/@slack/types/dist"
pytestmark = [pytest.mark.full, pytest.mark.skipif(not TYPES.is_dir(), reason="run `make .tools/slack`")]

BOT = SlackBot(user_id="UBOT", bot_id="B", name="claude", team_id="T1", team="", in_enterprise=False, missing_scopes=())
SAY_NOTHING = {"divider"}
# Nobody wrote these, or they are about another message.
NOTICES = {
    *(f"channel_{each}" for each in ("archive", "unarchive", "join", "leave", "name", "purpose", "topic")),
    *("channel_posting_permissions", "message_changed", "message_deleted", "message_replied"),
}
WORDS = {"text", "title", "subtitle", "body", "label", "caption", "alt_text", "description", "details", "output"}


def source(pattern):
    return re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in TYPES.glob(pattern)), flags=re.DOTALL)


def read(**fields):
    return reading.read(BOT, "D1", {"user": "U1", "ts": "1.0", **fields})


def sample(name, declared):
    if declared == "string":
        return f"[{name}]"
    if declared == "number":
        return 1
    if declared == "RichTextBlock":
        return {"type": "rich_text", "elements": [{"type": "text", "text": f"[{name}]"}]}
    if re.fullmatch(r"TextObject|PlainTextElement|MrkdwnElement", declared):
        return {"type": "plain_text", "text": f"[{name}]"}
    if declared.endswith("[]"):
        inner = [{"type": "raw_text", "text": f"[{name}]"}]
        return [inner] if declared.endswith("[][]") else inner
    return declared.split("'")[1] if declared.startswith("'") else None


def described():
    """Each block and element, with every field filled in that has a simple type."""
    for body in re.findall(r"\{\n(.*?)\n\}", source("block-kit/*.d.ts"), re.DOTALL):
        fields = dict(re.findall(r"^    (\w+)\??: (.+);$", body, re.MULTILINE))
        if fields.get("type", "").startswith("'"):
            yield {name: value for name, declared in fields.items() if (value := sample(name, declared))}, fields


def test_every_block_and_element_is_read_or_named():
    nodes = list(described())
    assert len(nodes) > 70
    for node, declared in nodes:
        if node["type"] in SAY_NOTHING:
            continue
        inline = {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": [node]}]}
        for block in (node, inline):
            text = read(blocks=[block]).text
            assert "cannot show" not in text, node
            holders = {name for name in ("elements", "rows", "fields", "child_blocks", "tasks") if name in declared}
            assert [name for name in node.keys() & (WORDS | holders) if f"[{name}]" not in text] == [], node


def test_every_subtype_arrives_unless_it_is_a_notice():
    subtypes = set(re.findall(r"subtype: '(\w+)'", source("events/message.d.ts")))
    assert {each for each in subtypes if not read(subtype=each, text="hi")} == NOTICES
    for unusual in ("ekm_access_denied", "something_new"):
        assert unusual in read(subtype=unusual).text


def test_the_emoji_names_are_slacks_own():
    assert emoji_table.TABLE.read_text() == emoji_table.table()
