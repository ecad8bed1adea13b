"""The notices that tell approvers about workers. Call each function inside `Store.commit`.

A worker is the process that runs a task. These notices need only pass the `sender` check,
and not the stricter `approver` one, since a mistake in config.toml may be the very thing that they report.
"""

from collections.abc import Iterable

from channelkit.notices.owing import owe
from channelkit.sessions.session import Session
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow

_CANNOT_RUN = "worker_cannot_run"


def cannot_run(store: Store, task: TaskRow, problem: str, kind: str) -> None:
    """Reports why a project's tasks cannot run. Each kind of problem is reported once, until one has worked again."""
    model = f" with the model {task.model}" if task.model else ""
    text = f"No worker can run for “{task.project}”{model}: {problem}. Its messages and alerts are kept until one can."
    owe(store, _CANNOT_RUN, APPROVERS, text, subject=_subject_for(task) + kind, gate="sender")


def works_again(store: Store, task: TaskRow) -> None:
    store.notices.forget_about(_subject_for(task), _CANNOT_RUN)


def _subject_for(task: TaskRow) -> str:
    return f"{'copies of' if task.works_in_a_copy else 'project'} {task.project} {task.model} "


def left_for_a_terminal(store: Store, task: TaskRow) -> None:
    text = (
        f"The task {task.task_id} has stopped, since a terminal session has opened in “{task.project}”. "
        f"To continue its conversation at a terminal, run:\nchannelkit resume {task.task_id}"
    )
    owe(store, "worker_left", APPROVERS, text, gate="sender")


def was_denied(store: Store, session: Session, because: str, audiences: Iterable[str]) -> None:
    """Reports that a worker's prompt was denied because nobody answered it. A worker has no terminal to leave it to."""
    text = f"The task “{session.name}” asked for a decision and was denied, since {because}."
    for audience in audiences:
        owe(
            store,
            "worker_denied",
            audience,
            text,
            gate="sender" if audience == APPROVERS else "chat",
            session=session.seq,
        )
