"""Lays out any kind of prompt's card as chat messages. Everything from the client is literal text."""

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
LONGEST_OUTCOME = 160
LONGEST_INLINE = 300

Attach = Callable[[str, bytes], Path | None]
"""Puts a file with that name and content into the spool, if it can."""


@dataclass(frozen=True, slots=True)
class Card:
    """What every copy of a prompt shows, besides its stored fields."""

    buttons: Sequence[Button]
    how: str
    """One line, on how to answer."""
    details: tuple[Detail, ...] = ()
    rule: str = ""
    has_whole_input: bool = False
    """`details` come from a hook, and not from Claude Code's preview."""
    warning: str = ""
    body: RichText | None = None
    """What the prompt is about, where that is not a tool's input."""
    is_the_turns_own: bool = False
    """It shows Claude's own words. Those of a terminal turn go only to the away chat, if there is one."""
    only_for: tuple[str, str] | None = None
    """A bridge and an approver."""


def messages(
    handle: BridgeHandle, approver: str, prompt: PromptRow, card: Card, attach: Attach | None, *, again: bool
) -> list[Outgoing]:
    """One approver's copy. The last message has the buttons, and room for the outcome."""
    like, limits = Outgoing(approver, kind="prompt"), handle.bridge.limits

    def split(details: Sequence[Detail], *note: str) -> Iterator[Outgoing]:
        return parts(handle, _body(prompt, card, details, note, again=again), like, reserve=2 * LONGEST_OUTCOME)

    pieces, fields = list(islice(rest := split(card.details), 2)), _fields(prompt, card)
    if (
        len(pieces) > 1
        and card.has_whole_input
        and attach
        and (file := _attached(prompt, card, attach, limits.file_bytes))
    ):
        short = tuple(each for each in card.details if _is_inline(each))[:3]
        note = f"⚠️ Read {file.name} above before you answer: it has all of the input, which is too long for a message."
        pieces, fields = [replace(like, file=file), *split(short, note)], replace(fields, details=(), whole=False)
    else:
        pieces += rest
    *first, last = pieces
    buttons = card.buttons[: limits.buttons] if card.rule else card.buttons
    shown = tuple(buttons) if min(len(card.buttons), 2) <= len(buttons) <= limits.buttons else ()
    return [*first, replace(last, text=f"{last.text}\n{card.how}", buttons=shown, prompt=fields)]


def closed(last: Outgoing, outcome: str) -> Outgoing:
    """The card's last message, with the outcome in place of its last line and its buttons."""
    assert last.prompt
    body = last.text.rpartition("\n")[0]
    text = f"{body}\n{last.prompt.request_id}: {outcome}"
    return replace(last, text=text, buttons=(), prompt=replace(last.prompt, outcome=outcome))


def _fields(prompt: PromptRow, card: Card) -> Prompt:
    return Prompt(
        *(prompt.request_id, prompt.session_name, prompt.tool_name, prompt.description, prompt.preview),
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
    pieces: list[RichText | str] = [RichText(f"{title} · session {prompt.session_name}").styled("bold")]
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
    return bool(detail.label) and "\n" not in detail.text and len(detail.label + detail.text) <= LONGEST_INLINE


def _laid_out(detail: Detail) -> RichText:
    text = RichText(with_blanks_marked(detail.text))
    if _is_inline(detail):
        return join([f"{detail.label}: ", text.styled("code")])
    block = text.styled("pre", detail.syntax.removesuffix("text"))
    return join([f"{detail.label}:", block], "\n") if detail.label else block


def _attached(prompt: PromptRow, card: Card, attach: Attach, largest_bytes: int) -> Path | None:
    lines = (
        f"{each.label}:{' ' if _is_inline(each) else chr(10)}" * bool(each.label) + each.text for each in card.details
    )
    # Phones open a .txt file in place, and the mark keeps them from guessing its encoding.
    content = with_odd_blanks_marked("\n".join([*lines, ""])).encode("utf-8-sig")
    return attach(prompt.request_id + FILE_SUFFIX, content) if len(content) <= largest_bytes else None
