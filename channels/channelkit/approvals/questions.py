"""Lets an approver answer Claude's questions from a chat.

Claude asks by calling the tool `AskUserQuestion`, with up to ten questions in one call. The hub holds that call's
`PermissionRequest` hook open, and opens a prompt for each question. Once all are answered, it returns the answers
through the hook.
"""

import re
from dataclasses import dataclass
from functools import partial
from textwrap import indent

from pydantic import BaseModel, Field, ValidationError

from channelkit.api.errors import Rejected
from channelkit.api.messages import Button
from channelkit.approvals.approver_cards import ApproverCards
from channelkit.approvals.calls import HeldHook
from channelkit.approvals.cards import Card
from channelkit.approvals.kinds import AnswerEffect, PromptKind
from channelkit.approvals.pairing import QUESTION_TOOL
from channelkit.approvals.prompts import Prompts
from channelkit.approvals.states import Actor, CloseCause, Verdict
from channelkit.approvals.words import Meaning
from channelkit.masking import masked
from channelkit.outbound.composing import READABLE_LABEL_CHARACTERS
from channelkit.outbound.literal import one_line
from channelkit.outbound.rich_text import RichText
from channelkit.sessions.session import Session
from channelkit.store.prompts import PromptRow
from channelkit.store.store import Store


class _ToolOption(BaseModel, defer_build=True):
    """One of the answers that Claude offers."""

    label: str
    description: str = ""
    preview: str | None = None


class _ToolQuestion(BaseModel, defer_build=True):
    """One question, as Claude writes it."""

    question: str
    header: str = ""
    several: bool = Field(False, alias="multiSelect")
    options: list[_ToolOption] = Field([], max_length=20)


class _ToolInput(BaseModel, defer_build=True):
    """The input of an `AskUserQuestion` call."""

    questions: list[_ToolQuestion] = Field(min_length=1, max_length=10)


@dataclass(slots=True, eq=False)
class _OpenQuestion:
    """A question that has been asked, and how far it has been answered."""

    hook: HeldHook
    question: _ToolQuestion
    picked: frozenset[int] = frozenset()
    """The positions of the options that are ticked so far, in a question that takes several."""
    answer: str = ""
    """The answer. It counts only while the prompt is stored as decided, so an answer whose commit failed is
    never used.
    """


class Questions(PromptKind):
    """The kind of prompt for a question. Every method that writes must be called inside `Store.commit`."""

    name = "question"
    ends_with_the_hub = True
    confirms_typed_answers = False

    def __init__(self, store: Store, prompts: Prompts, approver_cards: ApproverCards) -> None:
        self._store = store
        self._prompts = prompts
        self._approver_cards = approver_cards
        self._asked: dict[str, _OpenQuestion] = {}
        """The open questions, by their prompt's token."""
        self._answered_in: set[int] = set()
        """The sessions whose latest questions an approver has answered."""

    def ask(self, session: Session, hook: HeldHook) -> None:
        """Opens a prompt for each question in a held hook. An input that is not understood is left to the terminal."""
        self._answered_in.discard(session.seq)
        try:
            questions = _ToolInput.model_validate(hook.tool_input).questions
        except ValidationError:
            hook.decide()
            return
        for number, question in enumerate(questions, 1):
            position = f"({number} of {len(questions)}) " if len(questions) > 1 else ""
            self._show(session, _OpenQuestion(hook, question), position)

    def close(self, session: Session, cause: CloseCause, hook: HeldHook | None = None) -> None:
        """Closes the session's questions, or only those of one hook."""
        for prompt in self._store.prompts.unclosed(session.seq) if self._asked else ():
            asked = self._asked.get(prompt.token)
            if asked and hook in (None, asked.hook):
                self._prompts.advance(prompt, cause)
                self._store.after_commit(asked.hook.decide)

    def were_answered_by_an_approver(self, session: Session) -> bool:
        return session.seq in self._answered_in

    def forget(self, hook: HeldHook) -> None:
        self._asked = {token: asked for token, asked in self._asked.items() if asked.hook is not hook}

    def read_reply(self, text: str) -> tuple[Meaning, str]:
        return "answer", text

    def typed(self, prompt: PromptRow, word: Meaning, said: str, actor: Actor) -> AnswerEffect:
        if word != "answer" or not said:
            raise Rejected(f"That is a question. Send “answer {prompt.request_id}” and then your answer.")
        return AnswerEffect(self.write_in(prompt, said, actor))

    def tapped(self, prompt: PromptRow, action: str, said: str, actor: Actor) -> AnswerEffect:
        return AnswerEffect(self.tap(prompt, action, said, actor))

    def tap(self, prompt: PromptRow, action: str, said: str, actor: Actor) -> str:
        """Acts on a button, and returns the words to show. `action` is an option's position, `done` or `other`."""
        asked = self._still_open(prompt)
        labels = [option.label for option in asked.question.options]
        own = [said] if said else []
        if (action == "done" and asked.picked) or (action in ("done", "other") and own):
            return self._settle(prompt, ", ".join([labels[index] for index in sorted(asked.picked)] + own), actor)
        if action not in map(str, range(len(labels))):
            return f"Pick an option, or reply to the question, or send “answer {prompt.request_id} your own words”."
        if not asked.question.several:
            return self._settle(prompt, ", ".join([labels[int(action)], *own]), actor)
        self._store.on_rollback(partial(setattr, asked, "picked", asked.picked))
        asked.picked ^= {int(action)}
        self._approver_cards.change_buttons(prompt, _buttons(prompt.token, asked))
        picked = masked(", ".join(labels[index] for index in sorted(asked.picked)))
        return f"Picked: {picked or 'nothing'}. Tap Done to send."

    def write_in(self, prompt: PromptRow, text: str, actor: Actor) -> str:
        """Acts on a typed answer. Numbers stand for those options, and any other text is the answer as it is."""
        question = self._still_open(prompt).question
        by_number = {str(number): option.label for number, option in enumerate(question.options, 1)}
        numbers = re.split(r"[,\s]+", text.strip())
        if text.strip() not in by_number.values() and all(number in by_number for number in numbers):
            if len(numbers) > 1 and not question.several:
                raise Rejected("This question takes one option.")
            text = ", ".join(by_number[number] for number in dict.fromkeys(numbers))
        return self._settle(prompt, text.strip(), actor)

    def _show(self, session: Session, asked: _OpenQuestion, position: str) -> None:
        question = asked.question
        options = "\n".join(_listed(number, option) for number, option in enumerate(question.options, 1))
        heading = f"{position}{question.header}: " if question.header else position
        prompt = self._prompts.open(session, "question", "", QUESTION_TOOL, heading + question.question, options)
        self._asked[prompt.token] = asked
        example = "1,2" if question.several else "1"
        how = f"Send “answer {prompt.request_id} {example}”, or your own words in place of the number."
        card = Card(_buttons(prompt.token, asked), how, body=RichText(prompt.preview), is_the_turns_own=True)
        self._approver_cards.offer(session, prompt, card)

    def _still_open(self, prompt: PromptRow) -> _OpenQuestion:
        asked = self._asked.get(prompt.token)
        if not asked or not prompt.is_open or asked.hook.decision.done():
            raise Rejected(f"That question is no longer open: {prompt.outcome or 'it has ended'}.")
        return asked

    def _settle(self, prompt: PromptRow, answer: str, actor: Actor) -> str:
        """Records the answer to one question. If it was the last one open, all the answers go back through the hook."""
        self._asked[prompt.token].answer = answer
        hook = self._asked[prompt.token].hook
        outcome = self._prompts.advance(prompt, Verdict("answer", actor, one_line(masked(answer), 80))).outcome
        ours = {token: asked for token, asked in self._asked.items() if asked.hook is hook}
        decided = [each for each in self._store.prompts.unclosed(prompt.session) if each.token in ours and each.verdict]
        if len(decided) == len(ours):
            for each in decided:
                self._prompts.advance(each, CloseCause.ANSWERS_SENT)
            answered = {**hook.tool_input, "answers": {each.question.question: each.answer for each in ours.values()}}
            self._store.after_commit(partial(hook.decide, {"behavior": "allow", "updatedInput": answered}))
            self._store.after_commit(partial(self._answered_in.add, prompt.session))
        return outcome


def _listed(number: int, option: _ToolOption) -> str:
    line = f"{number}. {option.label}: {option.description}" if option.description else f"{number}. {option.label}"
    return f"{line}\n{indent(option.preview, '    ')}" if option.preview else line


def _buttons(token: str, asked: _OpenQuestion) -> list[Button]:
    labels = [one_line(masked(option.label), 60) for option in asked.question.options]
    # A phone cuts long labels short. Their numbers then say which of the options on the card each one is.
    if len(set(labels)) < len(labels) or any(len(label) > READABLE_LABEL_CHARACTERS for label in labels):
        labels = [f"{number}. {label}" for number, label in enumerate(labels, 1)]
    buttons = [
        Button(f"✓ {label}" if index in asked.picked else label, f"q:{token}:{index}")
        for index, label in enumerate(labels)
    ]
    done = [Button("Done", f"q:{token}:done", "allow")] if asked.question.several else []
    return [*buttons, Button("Other…", f"q:{token}:other"), *done]
