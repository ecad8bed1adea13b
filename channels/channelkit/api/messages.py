"""The frozen values that cross between a bridge and the core."""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Literal

State = Literal["stored", "pushed", "seen", "answered", "unconfirmed", "expired"]
Outcome = Literal[
    "answered",
    "unanswered",  # Claude read it, and no answer reached whoever waits.
    "read",  # Nobody was waiting for an answer, as with a reaction.
    "failed",  # An API error ended its turn.
    "stopped",  # An approver's /stop ended its turn.
    "interrupted",  # Esc, or the end of the session, cut its turn short.
    # Claude never saw an event with one of these outcomes.
    "cancelled",
    "expired",
    "unconfirmed",  # It was sent to three sessions, and none confirmed reading it.
    "blocked",  # One of the user's own hooks kept it from Claude.
    "superseded",  # Later news resolved it while it waited.
    "revoked",  # Its sender was removed while it waited.
]
"""How an event ended."""
Notify = Literal["unhandled", "always", "never"]
Style = Literal["bold", "italic", "strike", "code", "pre", "link", "quote"]

HIDDEN_PROMPT = "(a permission prompt)"
"""What Claude gets in place of a prompt's text, which may hold another session's command."""

_CHAT_ID = re.compile(r"([a-z][a-z0-9_-]*):(\S+)")
_KIND_BY_MIME_FAMILY = {"image": "photo", "audio": "audio", "video": "video"}
_PROMPT_TITLES = {
    "permission": "Claude asks to use {tool}",
    "plan": "Claude asks you to approve a plan",
    "question": "Claude asks",
    "post": "Claude asks to post this in public",
}


def split_chat_id(chat_id: str) -> tuple[str, str]:
    """The bridge and the chat in `<bridge>:<chat>`. Raises `ValueError` for anything else."""
    if not (found := _CHAT_ID.fullmatch(chat_id)):
        raise ValueError('write it as "<bridge>:<chat>", such as "telegram:111"')
    return found[1], found[2]


@dataclass(frozen=True, slots=True)
class Room:
    """A chat with several members, by its key under `groups` in access.json. A thread names its `parent`."""

    id: str
    parent: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Attachment:
    """A file that came with a message."""

    file_id: str = ""
    """What the bridge's `download` needs to fetch it."""
    kind: str = "document"
    name: str = ""
    mime: str = ""
    size: int = 0
    pasted: bool = False
    """The platform made it from a message that was too long."""
    eager: bool | None = None
    """Whether to download it before Claude gets the message. With None, the core decides."""
    path: str = ""
    """Where it is, if it is already on disk: a path from `Core.attachment_path`."""
    problem: str = ""
    """Why it cannot be had. Claude is told."""
    transcript: str = ""
    """For a `voice` note that the platform has transcribed. Otherwise the core does that."""

    @staticmethod
    def kind_of(mime: str) -> str:
        """The `kind` for a MIME type. Only the platform can tell that a file is a `voice` note."""
        return _KIND_BY_MIME_FAMILY.get(mime.partition("/")[0], "document")


@dataclass(frozen=True, slots=True)
class Author:
    """Who wrote a quoted message. With no `id`, the platform does not vouch for anyone, and the quote is withheld."""

    id: str = ""
    _: KW_ONLY
    name: str = ""
    bot: bool = False
    own: bool = False
    """It came from the account that the bridge itself writes with."""


@dataclass(frozen=True, slots=True)
class Message:
    """Something a sender wants Claude to see."""

    text: str
    sender: str
    """A stable ID that the platform has authenticated. Never a name that its owner can change."""
    chat: str = ""
    """Where answers go, with any topic or thread inside it. Leave it empty for an alert, which is a chat of its own."""
    _: KW_ONLY
    id: str = ""
    """The platform's ID for the message, unique within its chat."""
    sender_name: str = ""
    sent_at: float | None = None
    meta: Mapping[str, object] = field(default_factory=dict)
    """Extra tag attributes. Values become strings; the core's own keys cannot be set."""
    dedupe_keys: tuple[str, ...] = ()
    """A message that shares any of these with an earlier one is a duplicate. The default derives from `id`."""
    attachments: tuple[Attachment, ...] = ()

    room: Room | None = None
    """Set for every chat that is not a private one with `sender`."""
    mentioned: bool = False
    """It mentions the bot, or replies to it."""
    forwarded: bool = False
    edited: bool = False
    bot: bool = False
    """Written by a program. It is never a verdict or a command, never starts pairing, and has a loop limit."""
    expects_answer: bool = True
    """False for reactions and the like: no typing, and no notice when it goes unanswered."""
    reply_to: str = ""
    reply_to_text: str = ""
    reply_to_author: Author | None = None
    """Claude sees `reply_to_text` only if the gate admits its author. With None, the quote is withheld."""
    reply_to_attachments: tuple[Attachment, ...] = ()
    """The quoted message's files. Claude gets them if it gets the quote."""
    reply_to_chat: str = ""
    """Where the quoted message is, if not in `chat`: a thread's first message is in its parent."""
    unreadable: str = ""
    """What the bridge could not translate, such as “checklist”. The sender is told; name it in `text` for Claude."""
    part_of: str = ""
    """Messages that share this key and follow each other closely become one event."""

    session: str = ""
    """Wait for the session with this name."""
    instruction: str = ""
    """The user's own standing instruction, shown apart from `text`. Never put a sender's words here."""
    answer_in: str = ""
    """For an alert: the `<bridge>:<chat>` where Claude's answer goes."""
    notify: Notify = "unhandled"
    """When a person is shown the alert itself: if Claude does not deal with it, at once, or never.

    That is in the `answer_in` chat. With no such chat, the approvers are shown it.
    """
    digest_key: str = ""
    """For an alert: those that share this key share a rate limit, past which they arrive as digests."""
    title: str = ""
    """For an alert: one line that groups it in a digest and heads an answer. The default is its first line."""
    original: str = ""
    """The body that `text` summarises. The `inbox` tool returns it."""
    cause: str = ""
    """For an alert: what it is news of, such as a workflow on a branch. In an overview, the newest stands for all."""
    resolves: bool = False
    """For an alert that matters only if earlier ones of its `cause` still wait: it replaces them, or is dropped."""
    keep_s: float = 0
    """Wait at least this long for a session, even past `hub.max_age_s`: for a queue that would have kept it."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """What became of a message. Whatever the status, it is now safe to confirm it to the platform.

    `refused`: the gate turned it away. `handled`: the core acted on it, as with a chat command.
    `forbidden` and `stale`: a verdict from someone who may not give it, or one that names no single open prompt.
    """

    status: Literal["accepted", "duplicate", "verdict", "handled", "refused", "forbidden", "stale"]
    event_id: str = ""
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Tap:
    """A press on a button. The core checks `data` and the sender, so pass on whatever the platform sent."""

    data: str
    sender: str
    chat: str
    _: KW_ONLY
    sender_name: str = ""
    room: Room | None = None
    text: str = ""
    """What was typed on the card: a reason for a denial, or an own answer, taken as it is."""


@dataclass(frozen=True, slots=True)
class Button:
    label: str
    data: str
    """At most 64 ASCII characters, to be returned in a `Tap`."""
    style: Literal["default", "allow", "deny"] = "default"


@dataclass(frozen=True, slots=True)
class Span:
    """Formatting of `text[start:end]`, in code points. Spans nest and never cross; outer ones come first."""

    style: Style
    start: int
    end: int
    detail: str = ""
    """A link's address, or a code block's language."""


@dataclass(frozen=True, slots=True)
class Detail:
    """One part of a tool's input, as literal text."""

    label: str
    """The field's name. Empty for the command, the diff or the content that the call is about."""
    text: str
    syntax: str = ""
    """Such as `bash` or `diff`."""


@dataclass(frozen=True, slots=True)
class Prompt:
    """A permission prompt's fields, for a bridge that lays them out itself. All are literal text."""

    request_id: str
    session: str
    tool_name: str
    description: str
    input_preview: str
    outcome: str = ""
    """Empty while the prompt is open."""
    kind: Literal["permission", "plan", "question", "post"] = "permission"
    warning: str = ""
    """Show it with the preview, which may not be the whole input."""
    details: tuple[Detail, ...] = ()
    """The input laid out for reading. Show all of them, or else `input_preview`."""
    whole: bool = False
    """`details` hold all of the input, so they need no `warning`."""
    started_by: str = ""
    rule: str = ""
    """What "Allow for this session" would allow. Show it wherever that button is."""

    @property
    def title(self) -> str:
        """The card's heading, such as “Claude asks to use Bash”."""
        return _PROMPT_TITLES[self.kind].format(tool=self.tool_name)


@dataclass(frozen=True, slots=True)
class Outgoing:
    """One platform message, already gated and within the bridge's limits. It has text or one file, never both."""

    chat: str
    text: str = ""
    _: KW_ONLY
    spans: tuple[Span, ...] = ()
    markup: str = ""
    """Empty when `text` is literal. Otherwise one of the bridge's `markups`, in which `text` is written."""
    file: Path | None = None
    """Deleted once `send` returns."""
    buttons: tuple[Button, ...] = ()
    reply_to: str = ""
    key: str = ""
    """At most 25 characters, and the same on every retry: use it where the platform can drop a repeat."""
    kind: Literal["reply", "prompt", "notice", "progress"] = "reply"
    prompt: Prompt | None = None
    event_ids: tuple[str, ...] = ()
    """The alerts that this answers. `chat` is then their sender's direct chat."""
    silent: bool = False
    """It is no news: where the platform can, show it without a notification."""

    def render(self, escape: Callable[[str], str], wrap: Callable[[Span, str], str]) -> str:
        """Write the text in a platform's markup.

        `escape` gets each run of ordinary text. `wrap` gets each span with its rendered inside,
        which for `code` and `pre` is the raw text.
        """
        pending = list(reversed(self.spans))

        def between(position: int, end: int) -> str:
            pieces = []
            while pending and pending[-1].start < end:
                span = pending.pop()
                literal = span.style in ("code", "pre")
                inside = self.text[span.start : span.end] if literal else between(span.start, span.end)
                pieces += [escape(self.text[position : span.start]), wrap(span, inside)]
                position = span.end
            return "".join([*pieces, escape(self.text[position:end])])

        return between(0, len(self.text))


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """A stored message and how far it has come."""

    event_id: str
    bridge: str
    chat_id: str
    sender: str
    user: str
    message_id: str
    content: str
    state: State
    ts: str
    meta: Mapping[str, str]
    replies: tuple[str, ...]
    why: str = ""
    """What it waits for, or why it ended unseen."""
    outcome: Outcome | None = None
    """None until it has ended."""
    done: bool = False
    """The turn that took it is over, or it can no longer be answered. Without hooks, it has a reply."""
    answer: str = ""
    """The last reply, or else an alert's turn's final text."""
    failure: str = ""
    """Why its turn was cut short, or why it is done with no answer."""
    title: str = ""
    """An alert's."""
    group: str = ""
    """Alerts that share it have one cause, as in an overview."""
    session: str = ""
    """The open session that has it, or had it last."""
    answer_is_shared: bool = False
    """An alert's last reply was to a whole overview."""
    original: str = ""
    """The body that `content` summarises. It and `files` are given only for a whole event."""
    files: tuple[Attachment, ...] = ()
