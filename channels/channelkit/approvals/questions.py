"""`AskUserQuestion`, answered from a chat while its `PermissionRequest` hook is held open."""

import asyncio
import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from channelkit.api.errors import Rejected, Unavailable
from channelkit.api.messages import Button
from channelkit.approvals.cards import one_line
from channelkit.approvals.held_calls import QUESTION_TOOL, Decision, HeldCall
from channelkit.approvals.prompts import Prompts
from channelkit.sessions.session import Session
from channelkit.store.database import Database, Row


class _Option(BaseModel, defer_build=True):
    label: str
    description: str = ""


class _Question(BaseModel, defer_build=True):
    question: str
    header: str = ""
    several: bool = Field(False, alias="multiSelect")
    options: list[_Option] = Field([], max_length=20)


class _Input(BaseModel, defer_build=True):
    questions: list[_Question] = Field(min_length=1, max_length=10)


@dataclass(slots=True, eq=False)
class _Open:
    session: Session
    call: HeldCall
    question: _Question
    answers: dict[str, str | None]
    """Shared by the questions of one call."""
    picked: set[int] = field(default_factory=set)


class Questions:
    def __init__(self, db: Database, prompts: Prompts) -> None:
        self._db = db
        self._prompts = prompts
        self._open: dict[str, _Open] = {}

    async def hold(self, session: Session, tool_input: Any) -> Decision:
        try:
            questions = _Input.model_validate(tool_input).questions
        except ValidationError:
            return None
        call = HeldCall(QUESTION_TOOL, tool_input)
        answers: dict[str, str | None] = {question.question: None for question in questions}
        try:
            for number, question in enumerate(questions, 1):
                self._show(
                    _Open(session, call, question, answers), f"({number} of {len(questions)}) " * (len(questions) > 1)
                )
            return await call.decision
        finally:
            with contextlib.suppress(Unavailable):
                cancelled = call.decision.cancelled() and session.connections
                self._close([call], "dismissed at the terminal" if cancelled else "closed: answer at the terminal")

    def close_all(self, session: Session, outcome: str) -> None:
        self._close([each.call for each in self._open.values() if each.session is session], outcome)

    async def tap(self, token: str, action: str, by: str) -> str:
        prompt, asked = self._still_open(token)
        labels = [option.label for option in asked.question.options]
        if action == "done" and asked.picked:
            return await self._settle(prompt, asked, ", ".join(labels[index] for index in sorted(asked.picked)), by)
        if action not in map(str, range(len(labels))):
            return f"Pick an option, or reply to the question, or send “answer {prompt['request_id']} your own words”."
        if not asked.question.several:
            return await self._settle(prompt, asked, labels[int(action)], by)
        asked.picked ^= {int(action)}
        self._prompts.change_buttons(prompt, _buttons(token, asked))
        return f"Picked: {', '.join(labels[index] for index in sorted(asked.picked)) or 'nothing'}. Tap Done to send."

    async def write_in(self, token: str, text: str, by: str) -> str:
        """Option numbers stand for their labels; anything else is the answer as it is."""
        prompt, asked = self._still_open(token)
        by_number = {str(number): option.label for number, option in enumerate(asked.question.options, 1)}
        numbers = re.split(r"[,\s]+", text.strip())
        if text.strip() not in by_number.values() and all(number in by_number for number in numbers):
            if len(numbers) > 1 and not asked.question.several:
                raise Rejected("This question takes one option.")
            text = ", ".join(by_number[number] for number in dict.fromkeys(numbers))
        return await self._settle(prompt, asked, text.strip(), by)

    def _show(self, asked: _Open, position: str) -> None:
        question = asked.question
        options = (
            f"{number}. {option.label}" + (f": {option.description}" if option.description else "")
            for number, option in enumerate(question.options, 1)
        )
        heading = f"{position}{question.header}: " if question.header else position
        prompt = self._prompts.open(
            asked.session, "question", "", QUESTION_TOOL, heading + question.question, "\n".join(options)
        )
        self._open[prompt["token"]] = asked
        example = "1,2" if question.several else "1"
        how = f"Send “answer {prompt['request_id']} {example}”, or your own words in place of the number."
        self._prompts.show(asked.session, prompt, _buttons(prompt["token"], asked), how)

    def _still_open(self, token: str) -> tuple[Row, _Open]:
        prompt, asked = self._prompts.get(token), self._open.get(token)
        if not prompt or not asked or prompt["closed_at"] is not None or asked.call.decision.done():
            raise Rejected(f"That question is no longer open: {(prompt and prompt['outcome']) or 'it has ended'}.")
        return prompt, asked

    async def _settle(self, prompt: Row, asked: _Open, answer: str, by: str) -> str:
        outcome = f"answered by {by}: {one_line(answer, 80)}"
        self._prompts.record_verdict(prompt, "answer", by)
        self._prompts.close(prompt, outcome)
        committed = self._db.committed()

        async def pass_on() -> None:
            await committed
            asked.answers[asked.question.question] = answer
            if None not in asked.answers.values():
                answered = {**asked.call.tool_input, "answers": asked.answers}
                asked.call.decide({"behavior": "allow", "updatedInput": answered})

        await asyncio.shield(pass_on())
        return outcome

    def _close(self, calls: list[HeldCall], outcome: str) -> None:
        for token in [token for token, asked in self._open.items() if asked.call in calls]:
            asked = self._open.pop(token)
            asked.call.decide(None)
            if (prompt := self._prompts.get(token)) and prompt["closed_at"] is None:
                self._prompts.close(prompt, outcome)
            elif prompt and prompt["verdict"] and None in asked.answers.values():
                self._prompts.close(prompt, f"{outcome}; this answer was not used")


def _buttons(token: str, asked: _Open) -> list[Button]:
    buttons = [
        Button("✓ " * (index in asked.picked) + one_line(option.label, 60), f"q:{token}:{index}")
        for index, option in enumerate(asked.question.options)
    ]
    done = [Button("Done", f"q:{token}:done", "allow")] if asked.question.several else []
    return [*buttons, Button("Other…", f"q:{token}:other"), *done]
