"""What approvers are told about workers. Everything here works within a change.

These pass the `sender` gate, since a broken config.toml may be the very thing that they report.
"""

from collections.abc import Iterable

from channelkit.notices.owing import owe
from channelkit.sessions.session import Session
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store

_CANNOT_RUN = "worker_cannot_run"


def cannot_run(store: Store, project: str, problem: str) -> None:
    """Each problem is told once, until the project's worker works again."""
    text = f"No worker runs for “{project}”: {problem}. Its events wait."
    owe(store, _CANNOT_RUN, APPROVERS, text, subject=f"project {project} {problem}", gate="sender")


def works_again(store: Store, project: str) -> None:
    store.notices.forget_about(f"project {project} ", _CANNOT_RUN)


def left_for_a_terminal(store: Store, project: str, resume_command: str) -> None:
    left = f"The worker “{project}” has left, since a terminal session has opened in its folder."
    owe(store, "worker_left", APPROVERS, f"{left} To go on from it there:\n{resume_command}", gate="sender")


def was_denied(store: Store, session: Session, because: str, audiences: Iterable[str]) -> None:
    """A worker has no terminal, so a prompt that nobody answers is denied. With no approver, its chats are told."""
    text = f"The worker “{session.name}” asked for something, and was denied, since {because}."
    for audience in audiences:
        owe(
            store,
            "worker_denied",
            audience,
            text,
            gate="sender" if audience == APPROVERS else "chat",
            session=session.seq,
        )
