"""Lays out a prompt's card as chat messages, for any kind of prompt.

Everything that comes from Claude Code is shown as literal text, so that no formatting can hide a part of it. An input
that is too long for one message is attached as a file if the bridge can do that, and is otherwise split over several
messages.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Button, Detail, Outgoing, Prompt
from channelkit.outbound.composing import parts
from channelkit.outbound.literal import with_blanks_marked, with_odd_blanks_marked
from channelkit.outbound.rich_text import RichText, join
from channelkit.store.prompts import PromptRow

FILE_SUFFIX = "-prompt.txt"
PATCH_SUFFIX = "-change.patch"
LONGEST_OUTCOME = 160
LONGEST_INLINE = 300

Attach = Callable[[str, bytes], Path | None]
"""A function that saves a file for sending, given its name and content. It returns None if it cannot."""


@dataclass(frozen=True, slots=True)
class Card:
    """What a prompt's card shows besides the prompt's stored fields. Each kind of prompt builds its own."""

    buttons: Sequence[Button]
    how: str
    """One line that says how to answer by typing."""
    details: tuple[Detail, ...] = ()
    """The tool's input, laid out for reading."""
    rule: str = ""
    """What the button "Allow for this session" would allow, if the card has it."""
    has_whole_input: bool = False
    """True if `details` come from a hook, and not from Claude Code's shortened preview."""
    warning: str = ""
    body: RichText | None = None
    """What the prompt is about, if that is not a tool's input. It is the text of a plan, for example."""
    is_the_turns_own: bool = False
    """True if the card shows Claude's own words. In away mode, those of a terminal turn go only to the away chat."""
    only_for: tuple[str, str] | None = None
    """The bridge and the only approver who may be sent the card, or None for all approvers."""
    bridges: tuple[str, ...] = ()
    """For a prompt that has no session, the bridges whose approvers are asked."""
    always_shown: int = 0
    """How many of the first `details` stay in the message when all of them go into a file."""
    file: tuple[str, bytes] | None = None
    """The name and the content of a file to send along, if the bridge can."""


def messages(
    handle: BridgeHandle, approver: str, prompt: PromptRow, card: Card, attach: Attach | None, *, again: bool
) -> list[Outgoing]:
    """Returns the messages that make up one approver's card. With `again`, it is headed as a reminder.

    The last message has the buttons, and leaves room for a note and the outcome to be added later.
    """
    like = Outgoing(approver, kind="prompt")
    limits = handle.bridge.limits

    def split(details: Sequence[Detail], *note: str) -> Iterator[Outgoing]:
        return parts(handle, _body(prompt, card, details, note, again=again), like, reserve=2 * LONGEST_OUTCOME)

    rest = split(card.details)
    pieces = list(islice(rest, 2))
    fields = _fields(prompt, card)
    file = None
    if len(pieces) > 1 and card.has_whole_input and attach:
        file = _attached(prompt, card, attach, limits.file_bytes)
    if file:
        short = card.details[: card.always_shown] or tuple(filter(_is_inline, card.details))[:3]
        what = "the whole diff" if prompt.kind == "review" else "all of the input"
        note = f"⚠️ Read {file.name} above before you answer: it has {what}, which is too long for a message."
        pieces = [replace(like, file=file), *split(short, note)]
        fields = replace(fields, details=(*short, Detail("", note)) if card.always_shown else (), whole=False)
    else:
        pieces += rest
    if card.file and attach and len(card.file[1]) <= limits.file_bytes:
        path = attach(*card.file)
        if path:
            pieces.insert(0, replace(like, file=path))
    *first, last = pieces
    # Only "Allow for this session" may be left out. If any other button does not fit, the card is answered by typing.
    buttons = card.buttons[: limits.buttons] if card.rule else card.buttons
    shown = tuple(buttons) if min(len(card.buttons), 2) <= len(buttons) <= limits.buttons else ()
    return [*first, replace(last, text=f"{last.text}\n{card.how}", buttons=shown, prompt=fields)]


def closed(last: Outgoing, outcome: str) -> Outgoing:
    """Returns a card's last message with no buttons, and with the outcome in place of the line on how to answer."""
    assert last.prompt
    body = last.text.rpartition("\n")[0]
    text = f"{body}\n{last.prompt.request_id}: {outcome}"
    return replace(last, text=text, buttons=(), prompt=replace(last.prompt, outcome=outcome))


def with_note(last: Outgoing, note: str) -> Outgoing:
    """Returns a card's last message with this note above the line on how to answer, in place of any earlier note."""
    assert last.prompt
    body, _, how = last.text.rpartition("\n")
    body = body.removesuffix(f"\n{last.prompt.note}") if last.prompt.note else body
    return replace(last, text="\n".join(filter(None, (body, note, how))), prompt=replace(last.prompt, note=note))


def _fields(prompt: PromptRow, card: Card) -> Prompt:
    return Prompt(
        request_id=prompt.request_id,
        session=prompt.session_name,
        tool_name=prompt.tool_name,
        description=prompt.description,
        input_preview=prompt.preview,
        kind=prompt.kind,
        warning=card.warning,
        details=card.details,
        whole=card.has_whole_input and not card.warning,
        started_by=prompt.started_by,
        rule=card.rule,
    )


def _body(prompt: PromptRow, card: Card, details: Sequence[Detail], notes: Sequence[str], *, again: bool) -> RichText:
    title = _fields(prompt, card).title
    if again:
        title = f"Still waiting: {title}"
    if prompt.session_name:
        title += f" · session {prompt.session_name}"
    pieces: list[RichText | str] = [RichText(title).styled("bold")]
    if prompt.started_by:
        pieces.append(f"Started by {prompt.started_by}")
    if prompt.description and all(each.text != prompt.description for each in details):
        pieces.append(prompt.description)
    if card.body and card.body.text:
        pieces.append(card.body)
    pieces += [*map(_laid_out, details), *notes]
    if card.warning:
        pieces.append(f"⚠️ {card.warning}")
    if card.rule:
        grants = f"“always {prompt.request_id}” also allows, for this session: "
        pieces.append(join([grants, RichText(card.rule).styled("code")]))
    return join(pieces, "\n")


def _is_inline(detail: Detail) -> bool:
    """Returns whether a detail is short enough to share a line with its label."""
    return bool(detail.label) and "\n" not in detail.text and len(detail.label + detail.text) <= LONGEST_INLINE


def _laid_out(detail: Detail) -> RichText:
    text = RichText(with_blanks_marked(detail.text))
    if _is_inline(detail):
        return join([f"{detail.label}: ", text.styled("code")])
    block = text.styled("pre", detail.syntax.removesuffix("text"))
    return join([f"{detail.label}:", block], "\n") if detail.label else block


def _attached(prompt: PromptRow, card: Card, attach: Attach, largest_bytes: int) -> Path | None:
    """Saves the card's details as a text file, and returns its path. Returns None if it is too large or cannot be
    saved.
    """
    lines = []
    for detail in card.details:
        if _is_inline(detail):
            lines.append(f"{detail.label}: {detail.text}")
        elif detail.label:
            lines += [f"{detail.label}:", detail.text]
        else:
            lines.append(detail.text)
    # Phones open a .txt file in place. The byte order mark keeps them from guessing its encoding.
    content = with_odd_blanks_marked("\n".join([*lines, ""])).encode("utf-8-sig")
    return attach(prompt.request_id + FILE_SUFFIX, content) if len(content) <= largest_bytes else None
