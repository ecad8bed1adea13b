"""Extracts the text and files of an incoming Slack message, including those of any message that it forwards.

The module `reading` calls this one to build the message for the core. Beside its own text and blocks, a Slack message
can have what Slack calls secondary attachments, in the field `attachments`. These are not files. They hold a forwarded
message, a pasted table, an app's extra content or a link's preview.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from channelkit import Attachment
from channelkit_bridges.slack.app import LARGEST_FILE_BYTES, NOT_STORED, TOO_LARGE
from channelkit_bridges.slack.incoming_blocks import BlockRenderer, NameOf, plain_text

SlackObject = Mapping[str, Any]
"""A message, a secondary attachment or a file, as Slack's JSON describes it."""

# A secondary attachment with one of these fields is a link's preview. Slack added it, so its words are not the
# sender's.
_PREVIEW_FIELDS = ("from_url", "original_url", "is_msg_unfurl", "is_app_unfurl", "app_unfurl_url")


def text_of(raw: SlackObject, name_of: NameOf) -> str:
    """Returns the message's own text, followed by that of each secondary attachment but the previews."""
    own_text = body(raw, name_of)
    attached = [_secondary_text(each, name_of) for each in _secondary_attachments(raw)]
    return "\n".join(filter(None, [own_text, *attached]))


def body(raw: SlackObject, name_of: NameOf) -> str:
    """Returns the message's own text and blocks, without its secondary attachments."""
    # A forwarded message keeps its blocks under `message_blocks`.
    forwarded = [each.get("message") or {} for each in raw.get("message_blocks") or ()]
    blocks = [block for holder in forwarded for block in holder.get("blocks") or ()] or raw.get("blocks") or ()
    shown = list(filter(None, map(BlockRenderer(name_of).render, blocks)))
    # When there is a `rich_text` block, the field `text` is only a less exact copy of it.
    if shown and any(block.get("type") == "rich_text" for block in blocks):
        return "\n".join(shown)
    text = plain_text(raw.get("text") or "", name_of)
    return "\n".join(shown if text in ("", *shown) else [text, *shown])


def files_of(raw: SlackObject) -> Iterator[Attachment]:
    """Yields the message's files, including those of a message that it forwards."""
    yield from map(attachment, raw.get("files") or ())
    for secondary in _secondary_attachments(raw):
        yield from files_of(secondary)


def is_forward(raw: SlackObject) -> bool:
    return any(secondary.get("is_share") for secondary in _secondary_attachments(raw))


def attachment(file: SlackObject) -> Attachment:
    """Describes one of Slack's files for the core. A file that cannot be downloaded gets a `problem` and no ID."""
    mime = file.get("mimetype") or ""
    size = file.get("size") or 0
    kind = Attachment.kind_of(mime)
    problem = ""
    if size > LARGEST_FILE_BYTES:
        problem = TOO_LARGE
    elif file.get("is_external") or file.get("mode") in ("tombstone", "hidden_by_limit"):
        problem = NOT_STORED
    is_voice = file.get("subtype") == "slack_audio"
    # Slack gives a preview of a voice note's transcript. It is used only if it holds the whole transcript.
    preview = (file.get("transcription") or {}).get("preview") or {}
    transcript = preview.get("content") if is_voice and not preview.get("has_more") else ""
    return Attachment(
        file_id="" if problem else file.get("id") or "",
        kind="voice" if is_voice else kind,
        name=file.get("name") or "",
        mime=mime,
        size=size,
        problem=problem,
        transcript=transcript or "",
    )


def is_by_program(raw: SlackObject) -> bool:
    """Returns whether an app or Slackbot wrote the message.

    An app that posts with a person's token sets `user` to that person, beside its own ID. It still counts as a program,
    so that it cannot approve in their name.
    """
    by_app = raw.get("bot_id") or raw.get("app_id") or raw.get("subtype") == "bot_message"
    return bool(by_app) or raw.get("user") == "USLACKBOT"


def _secondary_attachments(raw: SlackObject) -> Iterator[SlackObject]:
    """Yields the secondary attachments that came from the sender, and leaves out those that Slack added.

    An app can attach anything, and a forwarded message may be an app's. A person can make one only by forwarding a
    message or pasting a table.
    """
    may_be_from_app = is_by_program(raw) or raw.get("is_share")
    for secondary in raw.get("attachments") or ():
        may_be_from_sender = may_be_from_app or secondary.get("blocks") or secondary.get("files")
        is_preview = any(secondary.get(field) for field in _PREVIEW_FIELDS)
        if secondary.get("is_share") or (may_be_from_sender and not is_preview):
            yield secondary


def _secondary_text(secondary: SlackObject, name_of: NameOf) -> str:
    """Returns a secondary attachment as text. Its `fallback` summary is used only if it has no main content."""

    def lines(*keys: str) -> list[str]:
        return [plain_text(str(secondary[key]), name_of) for key in keys if secondary.get(key)]

    fields = [
        plain_text(f"{each.get('title')}: {each.get('value')}", name_of) for each in secondary.get("fields") or ()
    ]
    main = [*lines("pretext", "title", "title_link"), text_of(secondary, name_of), *fields]
    if secondary.get("is_share"):
        return "Forwarded: " + "\n".join(list(filter(None, main)) or lines("fallback"))
    buttons = map(BlockRenderer(name_of).render, secondary.get("actions") or ())
    whole = [*lines("author_name"), *main, *lines("image_url", "footer"), *buttons]
    return "\n".join(filter(None, whole if any(main) else [*lines("fallback"), *whole]))
