"""The notices about a turn, other than its answer, for the chats that wait for it. Call each inside `Store.commit`."""

from collections.abc import Mapping, Sequence

from channelkit.masking import masked
from channelkit.notices.owing import owe
from channelkit.outbound.literal import one_line
from channelkit.sessions.session import Session
from channelkit.store.outbox import SendGate
from channelkit.store.store import Store

MOST_DENIALS_IN_A_TURN = 3
LONGEST_DETAIL = 300

Listeners = Mapping[str, bool]
"""The chats that wait for a turn, by ID. The value says whether a chat may read details, as an approver's private one
may.
"""


def auto_mode_denied(store: Store, session: Session, chats: Listeners, tool: str, subject: str, why: str) -> None:
    """Reports a call that auto mode has denied. No prompt is shown for that, so nothing else would explain why Claude
    did not act.
    """
    turn = f"turn {session.seq} {session.turn.began_at} "
    number = store.notices.count_about(turn, "denial") + 1
    if number > MOST_DENIALS_IN_A_TURN:
        return
    for chat_id, in_full in chats.items():
        lines = [f"Auto mode denied Claude the use of {one_line(tool, 60)}."]
        if in_full:
            lines += filter(None, (subject, one_line(masked(why), LONGEST_DETAIL)))
            lines.append("To be asked instead, start the session with --permission-mode default.")
        if number == MOST_DENIALS_IN_A_TURN:
            lines.append("Further denials in this turn are not reported.")
        _owe_about(store, session, "denial", chat_id, "\n".join(lines), in_full, subject=f"{turn}{number}")


def terminal_asks(
    store: Store, session: Session, chats: Listeners, approvers: Sequence[str], what: str, question: str
) -> None:
    """Reports that Claude waits at a dialog which only the terminal can answer.

    If no chat waits for the turn, and it was not typed at the terminal, the session's approvers are told.
    """
    text = f"Claude is waiting at the terminal for {what}. That cannot be answered from a chat."
    in_detail = "\n".join(filter(None, (text, one_line(masked(question), LONGEST_DETAIL))))
    subject = f"turn {session.seq} {session.turn.began_at} {what}"
    for chat_id, in_full in chats.items():
        _owe_about(store, session, "terminal_asks", chat_id, in_detail if in_full else text, in_full, subject=subject)
    if not chats and not session.turn.is_private:
        for chat_id in approvers:
            owe(store, "terminal_asks", chat_id, in_detail, subject=subject, gate="approver", session=session.seq)


def turn_ended_without_answer(store: Store, session: Session, chat_id: str, why: str, *, is_away: bool) -> None:
    """Tells a chat that a turn gave it no answer, when no event of that chat will get such a notice.

    That is so for a terminal turn in away mode, and for a turn that a background task's result began.
    """
    _owe_about(store, session, "turn_ended", chat_id, why, is_away)


def _owe_about(
    store: Store, session: Session, reason: str, chat_id: str, text: str, is_private: bool, subject: str = ""
) -> None:
    gate: SendGate = "approvers_chat" if is_private else "chat"
    owe(store, reason, chat_id, text, subject=subject, gate=gate, session=session.seq)
