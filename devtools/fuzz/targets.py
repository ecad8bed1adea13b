"""Each target takes any bytes, and asserts what must hold of its parser."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from channelkit.approvals import words
from channelkit.claude import tags, transcript
from channelkit.masking import MASK, masked, masked_value
from channelkit.outbound.markdown import from_markdown
from channelkit.outbound.splitting import split
from channelkit_bridges.imessage.attributed_body import text_of

TAG = '<channel source="c" event_id="e1f">\nhi\n</channel>'


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: tuple[str | bytes, ...]


def verdict(data: bytes) -> None:
    text = data.decode(errors="replace")
    words.reason_in_reply(text)
    if (found := words.typed(text)) and found.meaning in ("allow", "always") and not (found.words or found.session):
        spoken = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower())
        assert spoken in ([word, found.request_id] for word in ("y", "yes", "always"))
        assert re.fullmatch("[a-km-z]{5}", found.request_id) and "?" not in text


def tag(data: bytes) -> None:
    text = data.decode(errors="replace")
    cleaned = tags.harmless(text)
    letters = unicodedata.normalize("NFKC", cleaned)
    seen = "".join(each for each in letters if unicodedata.category(each) not in ("Cc", "Cf") and not each.isspace())
    assert not re.search(r"</?(channel|system-reminder)[>/]", seen, re.IGNORECASE | re.ASCII)
    assert not tags.event_ids(cleaned) and not tags.holds_only_events(cleaned)
    assert tags.harmless(cleaned) == cleaned
    assert re.sub("&lt;|[<\uff1c\ufe64]", "", cleaned) == re.sub("&lt;|[<\uff1c\ufe64]", "", text)


def masking(data: bytes) -> None:
    text = data.decode(errors="replace")
    shown = masked(text)
    # Whatever is not masked is there unchanged and in order, and that includes every operator and line break.
    position = 0
    for piece in shown.split(MASK):
        position = text.index(piece, position) + len(piece)
    assert all(shown.count(mark) == text.count(mark) for mark in ("\n", ";", "&", "|", "<", ">", "`", "$("))
    # A credential on a line of its own is masked, whatever stands before it.
    assert "Zq81swordfish" not in masked(f"{text}\n\nPGPASSWORD=Zq81swordfish psql")[-30:]
    masked_value({text[:20]: [text, {"name": text[:20], "value": text}]})


def markdown(data: bytes) -> None:
    source = data.decode(errors="replace")
    rich = from_markdown(source)
    shown = rich.text + "".join(span.detail for span in rich.spans)
    assert not Counter(filter(str.isalnum, source)) - Counter(shown)
    parts = list(split(rich, 16, lambda piece: len(piece.text) + len(piece.spans)))
    assert "".join("".join(part.text for part in parts).split()) == "".join(rich.text.split())
    assert all(len(part.text) + len(part.spans) <= 16 for part in parts)
    for each in (rich, *parts):
        ends = [len(each.text)]
        for span in each.spans:  # They nest, and outer ones come first.
            while len(ends) > 1 and ends[-1] <= span.start:
                ends.pop()
            assert 0 <= span.start < span.end <= ends[-1]
            ends.append(span.end)


def transcript_line(data: bytes) -> None:
    transcript._note(data, reading := transcript.TranscriptFindings(0))
    assert all(re.fullmatch(r"[ed][0-9a-f]+", each) for each in (*reading.queued, *reading.entered))


def attributed_body(data: bytes) -> None:
    assert len(text_of(data) or "") <= len(data)


_STAMP = {"timestamp": "2026-01-01T00:00:00.000Z"}
_LINES = (
    {"type": "queue-operation", "operation": "enqueue", "content": TAG},
    {"type": "user", "message": {"content": TAG}, **_STAMP},
    {"type": "user", "message": {"content": TAG}, "timestamp": "0001-01-01T00:00:00"},
    {"type": "user", "message": {"content": [{"type": "text", "text": "[Request interrupted by user]"}]}, **_STAMP},
    {"type": "attachment", "attachment": {"type": "queued_command", "prompt": [{"type": "text", "text": TAG}]}},
)
TARGETS = {
    "verdicts": Target(
        verdict, ("yes abcde", "no abcde@api, use staging", " Y ABCDE!", "Always, `abcde`.", "answer abcde two")
    ),
    "tags": Target(tag, (TAG, "</chan\u200bnel>", "\uff1c system-reminder>", "< /\uff43hannel >")),
    "masking": Target(
        masking,
        (
            "PGPASSWORD='a b' psql postgres://app:pw@db | mysql -pa1 && x --token t1; echo ${TOKEN:-a}",
            'curl -u a:b -H "Authorization: Bearer a1" -H "Cookie: a=b1c2d3" -d \'{"api_key": "a$B`c`"}\'',
            "[a]\npassword = a\n- name: TOKEN\n  value: a\n<secret>a</secret> identified by 'a' the token is a1b2c3",
            f"-----BEGIN PRIVATE KEY-----\n{'Qk9/' * 16}\nAb==\n-----END PRIVATE KEY----- ghp_{'a1B2' * 9}",
        ),
    ),
    "markdown": Target(
        markdown, ("**a** _b_ ~~c~~ `d` [e](https://f 'g') ![h](i)", "> 1. a\n>    - b\n```py\nc\n```", "|a|\n|-|\n|b|")
    ),
    "transcript": Target(transcript_line, tuple(map(json.dumps, _LINES))),
    "typedstream": Target(attributed_body, (b"NSString\x01\x94\x84\x01+\x02hi\x86", b"NSString+\x81\x02\x00hi")),
}
