"""The notices that tell approvers about workers. Call each function inside `Store.commit`.

A worker runs Claude unattended in a project that has no terminal open. These notices need only pass the `sender` check,
and not the stricter `approver` one, since a mistake in config.toml may be the very thing that they report.
"""

from collections.abc import Iterable

from channelkit.notices.owing import owe
from channelkit.sessions.session import Session
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store

_CANNOT_RUN = "worker_cannot_run"


def cannot_run(store: Store, project: str, problem: str) -> None:
    """Reports why a project's worker cannot run. Each problem is reported once, until the worker works again."""
    text = f"No worker can run for “{project}”: {problem}. Its messages and alerts are kept until one can."
    owe(store, _CANNOT_RUN, APPROVERS, text, subject=f"project {project} {problem}", gate="sender")


def works_again(store: Store, project: str) -> None:
    store.notices.forget_about(f"project {project} ", _CANNOT_RUN)


def left_for_a_terminal(store: Store, project: str, resume_command: str) -> None:
    left = f"The worker “{project}” has stopped, since a terminal session has opened in its folder."
    owe(
        store,
        "worker_left",
        APPROVERS,
        f"{left} To continue its conversation there, run:\n{resume_command}",
        gate="sender",
    )


def was_denied(store: Store, session: Session, because: str, audiences: Iterable[str]) -> None:
    """Reports that a worker's prompt was denied because nobody answered it. A worker has no terminal to leave it to."""
    text = f"The worker “{session.name}” asked for a decision and was denied, since {because}."
    for audience in audiences:
        owe(
            store,
            "worker_denied",
            audience,
            text,
            gate="sender" if audience == APPROVERS else "chat",
            session=session.seq,
        )
