"""Decides whether a message or a tap answers a prompt, which prompt it means, and whether its sender may answer.

Whoever can approve can run commands on the user's machine, so every answer passes through here. Only an approver can
answer, never with a forwarded or edited message, and only a prompt of a session that uses their bridge. The prompt's
kind then carries the answer out.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle, Bridges
from channelkit.api.bridge import Edits
from channelkit.api.errors import Rejected
from channelkit.api.messages import Button, Message, Receipt, Tap
from channelkit.approvals import words
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.kinds import AnswerEffect, PromptKind, how_to_answer, still_open
from channelkit.approvals.states import Actor, CloseCause
from channelkit.masking import masked
from channelkit.outbound.literal import one_line
from channelkit.outbound.outbox import Outbox
from channelkit.sessions.session import Session, Sessions
from channelkit.store.prompts import Kind, PromptRow
from channelkit.store.store import Store

LONGEST_ANSWER = 8000
LONGEST_NEAR_MISS = 300
LONGEST_QUOTE = 40
# Two sessions can use the same ID. If one such prompt closed less than this long ago, a typed answer may have been
# meant for it.
TWIN_MEMORY_S = 60
RECONNECT_WAIT_S = 5
NOT_AN_APPROVER = "Only an approver can answer a prompt, so nothing was sent."


@dataclass(frozen=True, slots=True)
class AnswerAttempt:
    """A message that tries to answer a prompt. Whatever comes of it, it is not passed on to Claude as chat."""

    prompts: list[PromptRow]
    """The prompts that it could mean, newest first."""
    word: words.Meaning
    said: str = ""
    """The words that came with it, which are a reason or an answer."""
    session: str = ""
    """The name of the session, if the sender gave one, as in `yes abcde@api`."""
    is_reply: bool = False
    """True if it is a reply to the card, and not a typed word and ID."""


@dataclass(frozen=True, slots=True)
class AnswerResult:
    """What came of a message or a tap that tried to answer a prompt."""

    receipt: Receipt
    needs_notice: bool = True
    """True if the sender should be sent `receipt.detail`."""
    pass_on: str = ""
    """A reason for a denial that no hook could carry. It must be sent to `session` as a message."""
    session: Session | None = None
    buttons: tuple[Button, ...] = ()
    """The buttons to put under that notice."""
    is_feedback: bool = False
    """True if `pass_on` is about a review. It is then a message like any other, which waits for the task's turn."""


@dataclass(frozen=True, slots=True)
class Verdicts:
    """Handles answers from every bridge. Call `rule` and `tap` inside `Store.commit`."""

    _store: Store
    _bridges: Bridges
    _sessions: Sessions
    _approver_cards: ApproverCards
    _kinds: Mapping[Kind, PromptKind]
    _outbox: Outbox

    async def await_sessions(self, handle: BridgeHandle, given: Message | Tap, token: str = "") -> None:
        """Waits a little for the prompt's session to reconnect, if an approver answers just after the hub has
        restarted.
        """
        if all(session.connections for session in self._sessions) or given.sender not in gate.approvers(handle):
            return
        attempt = self.recognise(handle, given) if isinstance(given, Message) else None
        prompts = attempt.prompts if attempt else filter(None, [self._store.prompts.get(token)])
        asking = {prompt.session for prompt in prompts if prompt.is_open}
        await self._sessions.changed.until(
            lambda: all(session.connections for session in self._sessions if session.seq in asking), RECONNECT_WAIT_S
        )

    def recognise(self, handle: BridgeHandle, message: Message) -> AnswerAttempt | None:
        """Returns what the message tries to answer, or None if it is ordinary chat.

        An answer is either a word and the ID of a known prompt, or a reply to the card of an open one.
        """
        if message.bot:
            return None
        typed = words.typed(message.text)
        prompts = self._store.prompts.with_id(typed.request_id) if typed else []
        if typed and prompts:
            fits = len(typed.words) <= LONGEST_ANSWER or typed.meaning == "deny"
            return AnswerAttempt(
                prompts, typed.meaning if fits else "unclear", typed.words[:LONGEST_ANSWER], typed.session
            )
        text = message.text.strip() if len(message.text) <= LONGEST_ANSWER else ""
        if not text or not message.expects_answer:
            return None
        quoted = self._outbox.quoted_by(handle.name, message)
        if not quoted:
            return None
        prompt = self.latest(quoted.topic)
        if not prompt or not prompt.is_open or not self._kinds[prompt.kind].takes_replies or words.is_quote(text):
            return None
        return AnswerAttempt([prompt], *self._kinds[prompt.kind].read_reply(text), is_reply=True)

    def latest(self, token: str) -> PromptRow | None:
        """Returns the prompt with this token or, if its card has been replaced, the prompt that now stands for it."""
        prompt = self._store.prompts.get(token)
        if not prompt or prompt.cause != CloseCause.REPLACED:
            return prompt
        first = prompt.replaces or prompt.seq
        return next((each for each in self._store.prompts.unclosed(prompt.session) if each.replaces == first), None)

    def near_miss(self, handle: BridgeHandle, message: Message) -> str:
        """Returns a hint for an approver whose message seems meant as an answer but was not one, or else an empty
        string.
        """
        if len(message.text) > LONGEST_NEAR_MISS or message.bot:
            return ""
        named = words.ids_in(message.text)
        if not named:
            return ""
        prompts = self._store.prompts.unclosed()
        waiting = [each.request_id for each in prompts if each.is_open and self._answerable_on(handle, each)]
        if not waiting or message.sender not in gate.approvers(handle):
            return ""
        for request_id in waiting:
            if request_id in named:
                where = " Answer it in our private chat." if message.room else ""
                how = how_to_answer(request_id)
                return f"That did not answer the prompt, so it went to Claude as a message.{where} {how}"
        typed = words.typed(message.text)
        if not typed or typed.words:
            return ""
        # "Yes maybe" has the form of an answer, and is only chat. So a hint is given only for an ID with one wrong
        # letter, or for the example that the help gives.
        given = typed.request_id
        meant = [each for each in waiting if given == "abcde" or sum(map(str.__ne__, given, each)) == 1]
        if not meant:
            return ""
        return f"No prompt has the ID {given}, so this went to Claude as a message. Open prompts: {', '.join(meant)}."

    def rule(self, handle: BridgeHandle, message: Message, attempt: AnswerAttempt) -> AnswerResult:
        """Checks the sender of a typed answer, and carries the answer out if they may give it."""
        barred = gate.refusal(handle, message.sender, NOT_AN_APPROVER)
        if barred:
            return AnswerResult(Receipt("forbidden", detail=barred))
        if message.forwarded or message.edited:
            return AnswerResult(Receipt("forbidden", detail="A forwarded or edited message cannot answer a prompt."))
        try:
            prompt = self._meant(handle, attempt)
            if attempt.word == "unclear" and attempt.is_reply:
                return self._offer_to_deny(handle, prompt, attempt.said)
            kind = self._kinds[prompt.kind]
            effect = kind.typed(prompt, attempt.word, attempt.said, _actor(handle, message))
        except Rejected as refusal:
            return AnswerResult(Receipt("stale", detail=str(refusal)))
        if not kind.confirms_typed_answers:
            return self._result(prompt, effect, effect.outcome, needs_notice=False)
        # On a bridge that cannot edit the card, closing the prompt has already sent this very line.
        return self._result(prompt, effect, f"{prompt.request_id}: {effect.outcome}", needs_notice=handle.has(Edits))

    def tap(self, handle: BridgeHandle, tap: Tap, token: str, action: str) -> AnswerResult:
        """Checks who pressed a card's button, and carries out their answer. Raises `Rejected` if it cannot be taken."""
        barred = gate.refusal(handle, tap.sender, NOT_AN_APPROVER)
        if barred:
            raise Rejected(barred)
        prompt = self._store.prompts.get(token)
        said = tap.text.strip()
        if not prompt or (prompt.is_open and not self._answerable_on(handle, prompt)):
            raise Rejected("That prompt is no longer open.")
        if len(said) > LONGEST_ANSWER:
            raise Rejected(f"Nothing was sent: that is more than {LONGEST_ANSWER:,} characters.")
        effect = self._kinds[prompt.kind].tapped(prompt, action, said, _actor(handle, tap))
        return self._result(prompt, effect, effect.outcome, needs_notice=False)

    def _result(self, prompt: PromptRow, effect: AnswerEffect, detail: str, *, needs_notice: bool) -> AnswerResult:
        receipt = Receipt("verdict", detail=detail)
        if prompt.kind == "review" and effect.unsent_reason:
            decided = self._store.prompts.get(prompt.token)
            lead = "About your change" if decided and decided.is_open else "I discarded your change"
            session = self._sessions.get_even_if_ended(prompt.session)
            return AnswerResult(receipt, needs_notice, f"{lead}: {effect.unsent_reason}", session, is_feedback=True)
        pass_on = ""
        if effect.unsent_reason:
            pass_on = f"I denied {prompt.tool_name} ({prompt.request_id}): {effect.unsent_reason}"
        return AnswerResult(receipt, needs_notice, pass_on, self._sessions.get(prompt.session))

    def _offer_to_deny(self, handle: BridgeHandle, prompt: PromptRow, said: str) -> AnswerResult:
        """Leaves the prompt open after a reply that is not a plain no, and offers a button that denies it with those
        words.
        """
        detail = still_open(prompt.request_id)
        if not handle.bridge.limits.buttons:
            return AnswerResult(Receipt("stale", detail=detail))
        seq = self._store.next_seq()
        self._store.prompts.keep_reason(seq, prompt, said)
        button = Button(f"Deny with “{one_line(masked(said), LONGEST_QUOTE)}”", f"r:{seq}:no", "deny")
        return AnswerResult(Receipt("stale", detail=detail), buttons=(button,))

    def _answerable_on(self, handle: BridgeHandle, prompt: PromptRow) -> bool:
        """Returns whether the prompt's session uses this bridge. The approvers of other bridges may not answer it."""
        if not prompt.session:
            return self._approver_cards.is_offered_on(prompt, handle)
        find = self._sessions.get_even_if_ended if prompt.outlives_its_session else self._sessions.get
        session = find(prompt.session)
        return session is not None and handle in self._bridges.with_companions(session.saved.serves)

    def _meant(self, handle: BridgeHandle, attempt: AnswerAttempt) -> PromptRow:
        """Returns the one open prompt that the message can mean, or raises `Rejected`."""
        request_id = attempt.prompts[0].request_id
        named = [prompt for prompt in attempt.prompts if attempt.session in ("", words.bare(prompt.session_name))]
        open_here = [prompt for prompt in named if prompt.is_open and self._answerable_on(handle, prompt)]
        if not open_here:
            outcome = named[0].outcome if named else ""
            if outcome:
                raise Rejected(f"Prompt {request_id} is not open: {outcome}.")
            raise Rejected(f"Prompt {request_id} is not open here.")
        prompt = open_here[0]
        recent = self._store.clock.steady() - TWIN_MEMORY_S
        twins = [each for each in named if each.session != prompt.session and (each.closed_at or 0) > recent]
        if len(open_here) > 1 or twins:
            choices = " or ".join(f"“yes {request_id}@{each.session_name}”" for each in open_here)
            raise Rejected(f"More than one session has used the ID {request_id}. Use a button, or send {choices}.")
        allows = attempt.word in ("allow", "always")
        if len(attempt.prompts) > 1 and allows and not self._approver_cards.was_shown(prompt):
            raise Rejected(f"A newer prompt has the ID {request_id}, and has not reached you yet. Nothing was sent.")
        return prompt


def _actor(handle: BridgeHandle, given: Message | Tap) -> Actor:
    return Actor(f"{handle.name}:{given.sender}", one_line(given.sender_name or given.sender, 40))
