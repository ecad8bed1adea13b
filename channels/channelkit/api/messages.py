"""The frozen values that bridges and the core pass to each other.

`Message` and `Tap` come in from a platform, `Outgoing` goes out to one, and `Event` is a message once it is stored.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Literal

from channelkit.api.reports import Report

State = Literal["stored", "pushed", "seen", "answered", "unconfirmed", "expired"]
"""How far an event has come. It is `pushed` once it is written to a session, and `seen` once Claude has read it."""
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
    "blocked",  # One of the user's own hooks kept it from Claude, or no task may work on the commit that it names.
    "superseded",  # Later news resolved it, or took its place, while it waited.
    "folded",  # It updated its incident, and was not news for Claude.
    "revoked",  # Its sender was removed while it waited.
    "dropped",  # An app's filter kept it from Claude.
]
"""How an event ended."""
Mode = Literal["ask", "investigate", "fix"]
"""Where a task works, and what it may do there without asking. docs/reference/tasks.md has the table."""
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
    "review": "Claude has a change for you to review",
    "app": "{tool} asks for approval",
}


def split_chat_id(chat_id: str) -> tuple[str, str]:
    """Returns the bridge and the chat in `<bridge>:<chat>`. Raises `ValueError` for any other text."""
    found = _CHAT_ID.fullmatch(chat_id)
    if not found:
        raise ValueError('write it as "<bridge>:<chat>", such as "telegram:111"')
    return found[1], found[2]


@dataclass(frozen=True, slots=True)
class Room:
    """A chat with several members. `id` is its key under `groups` in access.json. A thread also names its `parent`."""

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
    """True if the platform made this file from a message that was too long."""
    eager: bool | None = None
    """Whether to download it before Claude gets the message. With None, the core decides."""
    path: str = ""
    """Where the file is, if it is already on disk. The path must come from `Core.attachment_path`."""
    content: bytes | None = field(default=None, repr=False)
    """The file itself, if it came inside the message. The core saves it, so it needs no `path` and no `size`."""
    problem: str = ""
    """Why the file cannot be fetched, if it cannot. Claude is told this."""
    transcript: str = ""
    """The words of a recording, if the platform has transcribed it. Otherwise the core transcribes it."""

    @staticmethod
    def kind_of(mime: str) -> str:
        """Returns the `kind` for a MIME type. Only the platform can tell that a file is a `voice` note."""
        return _KIND_BY_MIME_FAMILY.get(mime.partition("/")[0], "document")


@dataclass(frozen=True, slots=True)
class Author:
    """Who wrote a quoted message. With no `id`, the platform does not vouch for anyone, and the quote is withheld."""

    id: str = ""
    _: KW_ONLY
    name: str = ""
    bot: bool = False
    own: bool = False
    """True if the message came from the account that the bridge itself writes with."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Conversation:
    """One terminal session or one task, as the place that a message goes to or comes from."""

    id: str
    """Messages with the same ID belong together. Give it as `Message.to` to send one there."""
    name: str
    """The name of the session, as in `status`."""
    project: str
    task: str = ""
    """The task's ID. It is empty for a terminal session."""
    title: str = ""
    """What the task is about. It may quote a message from another chat, so show it only to approvers."""


@dataclass(frozen=True, slots=True)
class Message:
    """Something a sender wants Claude to see."""

    text: str
    sender: str
    """A stable ID that the platform has authenticated. Never a name that its owner can change."""
    chat: str = ""
    """The chat where answers go, including any topic or thread. Leave it empty for an alert."""
    _: KW_ONLY
    id: str = ""
    """The platform's ID for the message, unique within its chat."""
    sender_name: str = ""
    sent_at: float | None = None
    meta: Mapping[str, object] = field(default_factory=dict)
    """More attributes for the event's `<channel>` tag. Values become strings, and the core's own keys cannot be set."""
    dedupe_keys: tuple[str, ...] = ()
    """A message that shares any of these keys with an earlier one is a duplicate. By default, `id` is the key."""
    attachments: tuple[Attachment, ...] = ()

    room: Room | None = None
    """Set this for every chat that is not a private one with `sender`."""
    mentioned: bool = False
    """True if the message mentions the bot, or replies to it."""
    forwarded: bool = False
    edited: bool = False
    bot: bool = False
    """True if a program wrote it. It then cannot answer a prompt, run a command or start pairing.

    The core also stops taking such messages if Claude and bots go on answering each other.
    """
    expects_answer: bool = True
    """Set this to False for reactions and the like. They show no typing indicator, and no notice if unanswered."""
    reply_to: str = ""
    """The ID of the message that this one replies to or reacts to."""
    reply_to_text: str = ""
    reply_to_author: Author | None = None
    """Claude sees `reply_to_text` only if the gate admits this author. With None, the quote is withheld."""
    reply_to_attachments: tuple[Attachment, ...] = ()
    """The quoted message's files. Claude gets them if it gets the quote."""
    reply_to_chat: str = ""
    """The chat of the quoted message, if that is not `chat`. For example, a thread's first message is in its parent."""
    reply_is_deliberate: bool = False
    """True if the person chose `reply_to`, on a platform that never fills it in just because of a thread."""
    unreadable: str = ""
    """What the bridge could not translate, such as “checklist”. The sender is told. Name it in `text` for
    Claude too.
    """
    part_of: str = ""
    """Messages that share this key and follow each other closely become one event."""

    session: str = ""
    """If this is set, the event waits for the session with this name."""
    to: str = ""
    """The ID of a `Conversation`, or `new:PROJECT` for a new task. Only an approver's message may have one.

    The message, or the command in it, then goes there and nowhere else, unless it is a reply or an edit.
    """
    mode: Mode | None = None
    """The mode of the alert's task, in place of its project's. Take it only from the user's settings."""
    instruction: str = ""
    """The user's own standing instruction, shown apart from `text`. Never put a sender's words here."""
    answer_in: str = ""
    """For an alert, the `<bridge>:<chat>` where Claude's answer goes."""
    notify: Notify = "unhandled"
    """When a person is shown the alert itself: only if Claude does not deal with it, always and at once, or never.

    It is shown in the `answer_in` chat or, if there is none, to the approvers.
    """
    digest_key: str = ""
    """Alerts with the same key share a rate limit. Past that limit, Claude gets one overview of them."""
    title: str = ""
    """One line that stands for an alert in an overview, and heads its answer. The default is the first line of
    `text`.
    """
    original: str = ""
    """The body that `text` summarises. The `inbox` tool returns it."""
    repo_id: str = ""
    """The service's ID for the repository that `meta["repo"]` names.

    If a later alert has this ID and another name, checkouts whose remote has the earlier name still get it.
    """
    former_repo: str = ""
    """An earlier `owner/name` of that repository, if the bridge knows one. It counts only with a `repo_id`."""
    cause: str = ""
    """Identifies the problem that an alert is about, such as a workflow on a branch.

    One sender's alerts with the same cause form one incident. An alert that has a cause is a failure, unless `report`
    or `resolves` says otherwise, or its `status` attribute is good news, such as "resolved" or "success".
    """
    report: Report | None = None
    """Which parts of the `cause` are failing, and how this alert is ordered among the others."""
    resolves: bool = False
    """True for an alert that matters only to an incident that is already open. It opens none, and Claude never gets it.

    With no `report`, it says that everything about its `cause` has recovered.
    """
    confirm_url: str = ""
    """A link by which a person confirms something, such as a subscription to a service's alerts.

    An alert that has one is not for Claude. Its text and the link go to the `answer_in` chat, or else to the approvers.
    """
    repeats: Literal["fold", "deliver"] = "fold"
    """With "deliver", Claude also gets the reminders, relapses and recoveries of an incident."""
    escalate_to: tuple[str, ...] = ()
    """The chats to tell, one after another, while nobody has acknowledged the alert's incident."""
    escalate_after_s: float = 900
    """How long an incident may fail before the next of those chats is told, or a chat is told that it still fails."""
    keep_s: float = 0
    """The event waits at least this long for a session, even past `hub.max_age_s`.

    Set it if the event came from a queue that would have kept it for that long.
    """


@dataclass(frozen=True, slots=True)
class Receipt:
    """What became of a message. Whatever the status, it is now safe to confirm the message to the platform.

    - `accepted`: it is stored as an event.
    - `duplicate`: the same message has come before, or an alert only repeats the latest state of its incident.
    - `verdict`: it answered a prompt.
    - `handled`: the core acted on it, as with a chat command, or an alert that `resolves` or has a `confirm_url`.
    - `refused`: the gate turned it away.
    - `forbidden`: it tried to answer a prompt, and its sender may not do that.
    - `stale`: it tried to answer a prompt, but named no single open one, or gave no clear answer.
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
    """What the person typed on the card, which is a reason for a denial or their own answer to a question."""


@dataclass(frozen=True, slots=True)
class Button:
    """A button under a message."""

    label: str
    data: str
    """The bridge returns this in a `Tap` when the button is pressed. It has at most 64 ASCII characters."""
    style: Literal["default", "allow", "deny"] = "default"


@dataclass(frozen=True, slots=True)
class Span:
    """The formatting of `text[start:end]`, counted in code points. Spans nest but never cross, and outer ones come
    first.
    """

    style: Style
    start: int
    end: int
    detail: str = ""
    """A link's address, or a code block's language."""


@dataclass(frozen=True, slots=True)
class Detail:
    """One part of a tool's input, as literal text."""

    label: str
    """The name of the field. It is empty for the command, the diff or the content that the call is about."""
    text: str
    syntax: str = ""
    """The language to highlight the text in, such as `bash` or `diff`."""


@dataclass(frozen=True, slots=True)
class Prompt:
    """A permission prompt's fields, for a bridge that lays them out itself. All are literal text."""

    request_id: str
    session: str
    """The name of the session that asks. It is empty for the question of an app's command."""
    tool_name: str
    description: str
    input_preview: str
    outcome: str = ""
    """How the prompt ended, in words. It is empty while the prompt is open."""
    kind: Literal["permission", "plan", "question", "post", "review", "app"] = "permission"
    warning: str = ""
    """A warning to show with the input, for example that the preview may not be all of it."""
    details: tuple[Detail, ...] = ()
    """The tool's input, laid out for reading. Show all of these, or else show `input_preview`."""
    whole: bool = False
    """True if `details` hold all of the input, so that they need no `warning`."""
    started_by: str = ""
    """Who or what started the turn, in words."""
    rule: str = ""
    """What "Allow for this session" would allow. Show it wherever that button is."""
    note: str = ""
    """News that came after the prompt opened, such as that the incident which led to it has resolved. Show it."""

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
    """If this is set, it is one of the bridge's `markups`, and `text` is written in it. Otherwise `text` is literal."""
    file: Path | None = None
    """The core deletes this file once `send` has returned."""
    buttons: tuple[Button, ...] = ()
    reply_to: str = ""
    key: str = ""
    """A key of at most 25 characters that is the same on every retry. Use it if the platform can drop a repeat."""
    kind: Literal["reply", "prompt", "notice", "progress"] = "reply"
    prompt: Prompt | None = None
    event_ids: tuple[str, ...] = ()
    """The alerts that this message answers. If there are any, `chat` is their sender's direct chat."""
    silent: bool = False
    """True if the message is not news. Where the platform can, show it without a notification."""
    conversation: Conversation | None = None
    """The session or the task that the message comes from, if any."""

    def render(self, escape: Callable[[str], str], wrap: Callable[[Span, str], str]) -> str:
        """Returns the text in a platform's markup.

        `escape` gets each run of ordinary text. `wrap` gets each span with its content, which is already rendered,
        except that the content of `code` and `pre` is the raw text.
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
    """A stored message or alert, and how far it has come."""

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
    """What the event waits for, or why it ended before Claude saw it."""
    outcome: Outcome | None = None
    """How the event ended. It is None until then."""
    done: bool = False
    """True once the turn that took it is over, or it can no longer be answered. In a session with no hooks, a reply
    counts.
    """
    answer: str = ""
    """Claude's last reply. For an alert that has no reply, it is the final text of the turn."""
    failure: str = ""
    """Why its turn was cut short, or why it is done with no answer."""
    title: str = ""
    """The title of an alert."""
    group: str = ""
    """Alerts with the same value have one cause, and an overview would show them together."""
    session: str = ""
    """The name of the session that has the event or had it last, if that session is still open."""
    answer_is_shared: bool = False
    """True if the last reply to this alert was a reply to a whole overview."""
    original: str = ""
    """The body that `content` summarises. This and `files` are filled in only if the whole event was asked for."""
    files: tuple[Attachment, ...] = ()
    conversation: Conversation | None = None
    """Where it went or, if it still waits, where it will go. It is None while that is not known."""
    reports_a_failure: bool = False
    """True for an alert whose severity, status or title says that something has failed."""
    needs_a_person: bool = False
    """True if it has ended badly, and has been neither replayed nor dismissed, nor has its incident resolved."""
    incident: str = ""
    """The ID of an alert's incident, if it has one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Command:
    """A chat command of the core or of an app, as a bridge needs it for a platform's menu."""

    name: str
    """The name has no slash in front."""
    help: str = ""
    """A few words on what it does. A command with none works, but is left out of menus and of `/help`."""
    argument: str = ""
    """A word for what may follow the command, such as `NAME`."""
    for_approvers: bool = True
