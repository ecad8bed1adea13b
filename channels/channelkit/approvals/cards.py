"""How a prompt looks in a chat. Everything from the client is literal text."""

from collections.abc import Sequence
from dataclasses import replace

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Button, Outgoing, Prompt
from channelkit.outbound.composing import parts
from channelkit.outbound.rich_text import RichText, join
from channelkit.store.prompts import PromptRow

# What Claude gets in place of a prompt's text, which may hold another session's command.
HIDDEN_PROMPT = "(a permission prompt)"
LONGEST_OUTCOME = 160
# Claude Code elides the middle of any field longer than this.
CLIENT_CUTS_AT = 3500
_TITLES = {
    "permission": "Claude asks to use {tool}",
    "plan": "Claude asks you to approve a plan",
    "question": "Claude asks",
}
_MAY_BE_CUT = "Claude Code cuts the middle out of long input, so this may not be all of it."
# One variation selector after a symbol only picks its emoji form.
_HIDDEN = r"(?![\n\t])(?!(?<=[\p{Emoji}--\p{ASCII}])\ufe0f)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{DI}\u2800]"


def visible(text: str) -> str:
    """Write out characters that would hide or reorder part of a command."""
    if text.isascii() and text.isprintable():
        return text
    import regex

    return regex.sub(_HIDDEN, lambda found: f"<U+{ord(found[0]):04X}>", text, flags=regex.V1)


def one_line(text: str, longest: int) -> str:
    folded = " ".join(visible(text[: longest + 1]).split())
    return folded if len(text) <= longest and len(folded) <= longest else f"{folded[: longest - 1]}…"


def verdict_buttons(prompt: PromptRow) -> list[Button]:
    yes, no = ("Approve", "Keep planning") if prompt.kind == "plan" else ("Allow", "Deny")
    return [Button(yes, f"p:{prompt.token}:allow", "allow"), Button(no, f"p:{prompt.token}:deny", "deny")]


def card(handle: BridgeHandle, approver: str, prompt: PromptRow, buttons: Sequence[Button], how: str) -> list[Outgoing]:
    """The prompt's messages for one approver. The last has the buttons, and room for the outcome."""
    title = _TITLES[prompt.kind].format(tool=prompt.tool_name)
    pieces: list[RichText | str] = [RichText(f"{title} · session {prompt.session_name}").styled("bold")]
    if prompt.description:
        pieces.append(prompt.description)
    if prompt.preview:
        preview = RichText(prompt.preview)
        pieces.append(preview.styled("pre") if prompt.kind == "permission" else preview)
    warning = _MAY_BE_CUT if prompt.kind == "permission" and len(prompt.preview) >= CLIENT_CUTS_AT else ""
    if warning:
        pieces.append(f"⚠️ {warning}")
    footer = f"\n{how}"
    like = Outgoing(approver, kind="prompt")
    *first, last = parts(handle, join(pieces, "\n"), like, reserve=2 * LONGEST_OUTCOME)
    fields = Prompt(
        prompt.request_id,
        prompt.session_name,
        prompt.tool_name,
        prompt.description,
        prompt.preview,
        kind=prompt.kind,
        warning=warning,
    )
    shown = tuple(buttons) if len(buttons) <= handle.bridge.limits.buttons else ()
    return [*first, replace(last, text=last.text + footer, buttons=shown, prompt=fields)]


def closed(last: Outgoing, outcome: str) -> Outgoing:
    """The card's last message, with the outcome in place of its last line and its buttons."""
    assert last.prompt
    body = last.text.rpartition("\n")[0]
    text = f"{body}\n{last.prompt.request_id}: {outcome}"
    return replace(last, text=text, buttons=(), prompt=replace(last.prompt, outcome=outcome))
