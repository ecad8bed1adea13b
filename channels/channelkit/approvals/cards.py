"""How a prompt looks in a chat. Everything from the client is literal text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Button, Detail, Outgoing, Prompt
from channelkit.approvals import layout, previews
from channelkit.approvals.literal import with_blanks_marked, with_odd_blanks_marked
from channelkit.outbound.composing import parts
from channelkit.outbound.rich_text import RichText, join
from channelkit.store.prompts import PromptRow

FILE_SUFFIX = "-prompt.txt"
LONGEST_OUTCOME = 160
LONGEST_INLINE = 300
CUT = "Claude Code cut part of this call out, so it cannot be allowed from here. Deny it, or use the terminal."
_FOLDED = "This is Claude Code's preview, in which indentation and other white space may differ from the real text."
_LONG = f"{_FOLDED} The input is long, so this may not be all of it."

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
    only_for: tuple[str, str] | None = None
    """A bridge and an approver."""


def for_verdict(prompt: PromptRow, details: tuple[Detail, ...] = (), rule: str = "") -> Card:
    yes, no = {"plan": ("Approve", "Keep planning")}.get(prompt.kind, ("Allow", "Deny"))
    buttons = [Button(yes, f"p:{prompt.token}:allow", "allow"), Button(no, f"p:{prompt.token}:deny", "deny")]
    buttons += [Button("Allow for this session", f"p:{prompt.token}:always")] * bool(rule)
    how = f"Reply “yes {prompt.request_id}” or “no {prompt.request_id}”; a reason may follow a no."
    return Card(buttons, how, details, rule)


def for_inputs(prompt: PromptRow, inputs: Sequence[dict[str, Any]], folder: str, rule: str = "") -> Card:
    """The card for a permission request, from the whole input of each call that it could be about."""
    each_call = [layout.of_input(prompt.tool_name, each, prompt.description, folder) for each in inputs]
    if len(inputs) == 1:
        return replace(for_verdict(prompt, each_call[0], rule), has_whole_input=True)
    details: list[Detail] = []
    for number, call in enumerate(each_call, 1):
        details += layout.under_heading(f"Call {number}", call)
    warning = (
        f"Claude is waiting on {len(inputs)} similar calls, and this prompt could be for any one of them. "
        "Allow it only if you would allow each."
    )
    return replace(for_verdict(prompt, tuple(details)), has_whole_input=True, warning=warning)


def for_preview(prompt: PromptRow, folder: str) -> Card:
    """The card for a permission request of which we have only Claude Code's preview."""
    card = for_verdict(prompt, layout.of_preview(prompt.tool_name, prompt.preview, prompt.description, folder))
    if previews.is_cut(prompt.preview):
        deny = [button for button in card.buttons if button.style == "deny"]
        return replace(card, buttons=deny, how=f"Reply “no {prompt.request_id}”; a reason may follow.", warning=CUT)
    if len(prompt.preview) >= previews.LONGEST_WHOLE_FIELD:
        return replace(card, warning=_LONG)
    return replace(card, warning=_FOLDED) if prompt.tool_name in layout.EDITING_TOOLS else card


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
    if prompt.kind != "permission" and prompt.preview:
        pieces.append(RichText(prompt.preview).styled("pre") if prompt.kind == "post" else prompt.preview)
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
