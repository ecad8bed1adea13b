"""Decides whether a message or a tap answers a prompt, and whether its sender may give that answer."""

from collections.abc import Mapping
from dataclasses import dataclass

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Edits
from channelkit.api.errors import Rejected
from channelkit.api.messages import Button, Message, Receipt, Tap
from channelkit.approvals import words
from channelkit.approvals.copies import Copies
from channelkit.approvals.kinds import Effect, PromptKind, how_to_answer, still_open
from channelkit.approvals.states import Actor, Cause
from channelkit.masking import masked
from channelkit.outbound.literal import one_line
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.session import Session, Sessions
from channelkit.store.prompts import Kind, PromptRow
from channelkit.store.store import Store

LONGEST_ANSWER = 8000
LONGEST_NEAR_MISS = 300
LONGEST_QUOTE = 40
# Someone who types an ID just after another approver answered its twin may have meant the twin.
TWIN_MEMORY_S = 60
RECONNECT_WAIT_S = 5
NOT_AN_APPROVER = "Only an approver can answer a prompt, so nothing was sent."


@dataclass(frozen=True, slots=True)
class Attempt:
    """A message that is about a prompt. Whatever comes of it, it is not passed on as chat."""

    prompts: list[PromptRow]
    word: words.Meaning
    said: str = ""
    """A reason, or an answer."""
    session: str = ""
    is_reply: bool = False
    """It is a reply to the card, and not a typed word and ID."""


@dataclass(frozen=True, slots=True)
class Ruling:
    receipt: Receipt
    needs_notice: bool = True
    pass_on: str = ""
    """A reason that no hook could carry, to reach Claude as a message."""
    session: Session | None = None
    buttons: tuple[Button, ...] = ()
    """For the notice."""


@dataclass(frozen=True, slots=True)
class Verdicts:
    """But for the waits, every method works within a change."""

    _store: Store
    _bridges: Bridges
    _sessions: Sessions
    _copies: Copies
    _kinds: Mapping[Kind, PromptKind]
    _outbox: Outbox

    async def await_sessions(self, handle: BridgeHandle, given: Message | Tap, token: str = "") -> None:
        """Just after a restart, an approver's answer waits a little for its session to reconnect."""
        if all(session.connections for session in self._sessions) or given.sender not in gate.approvers(handle):
            return
        attempt = self.recognise(handle, given) if isinstance(given, Message) else None
        prompts = attempt.prompts if attempt else filter(None, [self._store.prompts.get(token)])
        asking = {prompt.session for prompt in prompts if prompt.is_open}
        await self._sessions.changed.until(
            lambda: all(session.connections for session in self._sessions if session.seq in asking), RECONNECT_WAIT_S
        )

    def recognise(self, handle: BridgeHandle, message: Message) -> Attempt | None:
        if message.bot:
            return None
        if (typed := words.typed(message.text)) and (prompts := self._store.prompts.with_id(typed.request_id)):
            fits = len(typed.words) <= LONGEST_ANSWER or typed.meaning == "deny"
            return Attempt(prompts, typed.meaning if fits else "unclear", typed.words[:LONGEST_ANSWER], typed.session)
        text = message.text.strip() if len(message.text) <= LONGEST_ANSWER else ""
        if not (text and message.expects_answer and (quoted := self._outbox.quoted_by(handle.name, message))):
            return None
        prompt = self.latest(quoted.topic)
        if not prompt or not prompt.is_open or words.is_quote(text):
            return None
        return Attempt([prompt], *self._kinds[prompt.kind].read_reply(text), is_reply=True)

    def latest(self, token: str) -> PromptRow | None:
        """The prompt with this token or, if its card has been replaced, the one that now stands for it."""
        prompt = self._store.prompts.get(token)
        if not prompt or prompt.cause != Cause.REPLACED:
            return prompt
        first = prompt.replaces or prompt.seq
        return next((each for each in self._store.prompts.unclosed(prompt.session) if each.replaces == first), None)

    def near_miss(self, handle: BridgeHandle, message: Message) -> str:
        """For an approver's message that was no verdict, and seems meant as one: what to tell them."""
        if len(message.text) > LONGEST_NEAR_MISS or message.bot or not (named := words.ids_in(message.text)):
            return ""
        waiting = [e.request_id for e in self._store.prompts.unclosed() if e.is_open and self._answerable_on(handle, e)]
        if not waiting or message.sender not in gate.approvers(handle):
            return ""
        if request_id := next(filter(named.__contains__, waiting), ""):
            return f"That is no verdict, so it went to Claude as a message. {how_to_answer(request_id)}"
        given = typed.request_id if (typed := words.typed(message.text)) and not typed.words else "-----"
        # In a chat, "yes maybe" is talk. Only a slip of one letter, or the example from the help, is worth a notice.
        meant = [each for each in waiting if given == "abcde" or sum(map(str.__ne__, given, each)) == 1]
        hint = f"No prompt has the ID {given}, so this went to Claude as a message. Open: {', '.join(meant)}."
        return hint * bool(meant)

    def rule(self, handle: BridgeHandle, message: Message, attempt: Attempt) -> Ruling:
        if barred := gate.refusal(handle, message.sender, NOT_AN_APPROVER):
            return Ruling(Receipt("forbidden", detail=barred))
        if message.forwarded or message.edited:
            return Ruling(Receipt("forbidden", detail="A forwarded or edited message cannot answer a prompt."))
        try:
            prompt = self._meant(handle, attempt)
            if attempt.word == "unclear" and attempt.is_reply:
                return self._offer_to_deny(handle, prompt, attempt.said)
            kind = self._kinds[prompt.kind]
            effect = kind.typed(prompt, attempt.word, attempt.said, _actor(handle, message))
        except Rejected as refusal:
            return Ruling(Receipt("stale", detail=str(refusal)))
        if not kind.confirms_typed_answers:
            return self._ruling(prompt, effect, effect.outcome, needs_notice=False)
        # Without edits, closing the prompt has already sent this very line.
        return self._ruling(prompt, effect, f"{prompt.request_id}: {effect.outcome}", needs_notice=handle.has(Edits))

    def tap(self, handle: BridgeHandle, tap: Tap, token: str, action: str) -> Ruling:
        if barred := gate.refusal(handle, tap.sender, NOT_AN_APPROVER):
            raise Rejected(barred)
        prompt, said = self._store.prompts.get(token), tap.text.strip()
        if not prompt or (prompt.is_open and not self._answerable_on(handle, prompt)):
            raise Rejected("That prompt is no longer open.")
        if len(said) > LONGEST_ANSWER:
            raise Rejected(f"Nothing was sent: that is more than {LONGEST_ANSWER:,} characters.")
        effect = self._kinds[prompt.kind].tapped(prompt, action, said, _actor(handle, tap))
        return self._ruling(prompt, effect, effect.outcome, needs_notice=False)

    def _ruling(self, prompt: PromptRow, effect: Effect, detail: str, *, needs_notice: bool) -> Ruling:
        pass_on = ""
        if effect.unsent_reason:
            pass_on = f"I denied {prompt.tool_name} ({prompt.request_id}): {effect.unsent_reason}"
        return Ruling(Receipt("verdict", detail=detail), needs_notice, pass_on, self._sessions.get(prompt.session))

    def _offer_to_deny(self, handle: BridgeHandle, prompt: PromptRow, said: str) -> Ruling:
        """A reply that is not a plain no could mean anything, so it decides nothing. One tap makes it a denial."""
        detail = still_open(prompt.request_id)
        if not handle.bridge.limits.buttons:
            return Ruling(Receipt("stale", detail=detail))
        seq = self._store.next_seq()
        self._store.prompts.keep_reason(seq, prompt, said)
        button = Button(f"Deny with “{one_line(masked(said), LONGEST_QUOTE)}”", f"r:{seq}:no", "deny")
        return Ruling(Receipt("stale", detail=detail), buttons=(button,))

    def _answerable_on(self, handle: BridgeHandle, prompt: PromptRow) -> bool:
        session = self._sessions.get(prompt.session)
        return session is not None and handle in self._bridges.with_companions(session.memory.serves)

    def _meant(self, handle: BridgeHandle, attempt: Attempt) -> PromptRow:
        """The one open prompt that the attempt can mean."""
        request_id = attempt.prompts[0].request_id
        named = [prompt for prompt in attempt.prompts if attempt.session in ("", words.bare(prompt.session_name))]
        open_here = [prompt for prompt in named if prompt.is_open and self._answerable_on(handle, prompt)]
        if not open_here:
            outcome = named[0].outcome if named else ""
            raise Rejected(f"Prompt {request_id} is not open" + (f": {outcome}." if outcome else " here."))
        prompt = open_here[0]
        recent = self._store.clock.steady() - TWIN_MEMORY_S
        twins = [each for each in named if each.session != prompt.session and (each.closed_at or 0) > recent]
        if len(open_here) > 1 or twins:
            choices = " or ".join(f"“yes {request_id}@{each.session_name}”" for each in open_here)
            raise Rejected(f"More than one session has used the ID {request_id}. Use a button, or send {choices}.")
        allows = attempt.word in ("allow", "always")
        if len(attempt.prompts) > 1 and allows and not self._copies.was_shown(prompt):
            raise Rejected(f"A newer prompt has the ID {request_id}, and has not reached you yet. Nothing was sent.")
        return prompt


def _actor(handle: BridgeHandle, given: Message | Tap) -> Actor:
    return Actor(f"{handle.name}:{given.sender}", one_line(given.sender_name or given.sender, 40))
