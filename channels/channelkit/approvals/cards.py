"""How a prompt looks in a chat. Everything from the client is literal text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Button, Detail, Outgoing, Prompt
from channelkit.approvals.literal import with_blanks_marked, with_odd_blanks_marked
from channelkit.outbound.composing import parts
from channelkit.outbound.rich_text import RichText, join
from channelkit.store.prompts import PromptRow

# What Claude gets in place of a prompt's text, which may hold another session's command.
HIDDEN_PROMPT = "(a permission prompt)"
FILE_SUFFIX = "-prompt.txt"
LONGEST_OUTCOME = 160
LONGEST_INLINE = 300
# Claude Code elides the middle of any field longer than this.
CLIENT_CUTS_AT = 3500
_TITLES = {
    "permission": "Claude asks to use {tool}",
    "plan": "Claude asks you to approve a plan",
    "question": "Claude asks",
    "post": "Claude asks to post this in public",
}
_MAY_BE_CUT = "Claude Code cuts the middle out of long input, so this may not be all of it."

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
    only_for: tuple[str, str] | None = None
    """A bridge and an approver."""


def for_verdict(prompt: PromptRow, details: tuple[Detail, ...] = (), rule: str = "") -> Card:
    yes, no = {"plan": ("Approve", "Keep planning")}.get(prompt.kind, ("Allow", "Deny"))
    buttons = [Button(yes, f"p:{prompt.token}:allow", "allow"), Button(no, f"p:{prompt.token}:deny", "deny")]
    buttons += [Button("Allow for this session", f"p:{prompt.token}:always")] * bool(rule)
    how = f"Reply “yes {prompt.request_id}” or “no {prompt.request_id}”; a reason may follow a no."
    return Card(buttons, how, details, rule)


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
        and prompt.through_hook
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
    shown = tuple(buttons) if 2 <= len(buttons) <= limits.buttons else ()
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
        warning=_warning(prompt),
        details=card.details,
        whole=prompt.through_hook,
        started_by=prompt.started_by,
        rule=card.rule,
    )


def _warning(prompt: PromptRow) -> str:
    may_be_cut = len(prompt.preview) >= CLIENT_CUTS_AT or "⋯" in prompt.preview or " elided " in prompt.preview
    return _MAY_BE_CUT if prompt.kind == "permission" and may_be_cut else ""


def _body(prompt: PromptRow, card: Card, details: Sequence[Detail], notes: Sequence[str], *, again: bool) -> RichText:
    title = "Still waiting: " * again + _TITLES[prompt.kind].format(tool=prompt.tool_name)
    pieces: list[RichText | str] = [RichText(f"{title} · session {prompt.session_name}").styled("bold")]
    if prompt.started_by:
        pieces.append(f"Started by {prompt.started_by}")
    if prompt.description and all(each.text != prompt.description for each in details):
        pieces.append(prompt.description)
    if prompt.kind != "permission" and prompt.preview:
        pieces.append(RichText(prompt.preview).styled("pre") if prompt.kind == "post" else prompt.preview)
    pieces += [*map(_laid_out, details), *notes]
    if not prompt.through_hook and (warning := _warning(prompt)):
        pieces.append(f"⚠️ {warning}")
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
