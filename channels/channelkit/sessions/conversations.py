"""Names the conversation that a session or a task holds, so that a bridge can keep different ones apart.

A task's conversation has the task's ID. A terminal's has an ID made from its folder and its name, so a session that is
closed and opened again continues the same conversation, and two projects with the same name do not share one.
"""

import os
from hashlib import sha256

from channelkit.api.messages import Conversation
from channelkit.store.store import Store
from channelkit.store.tasks import TaskRow

NEW_TASK_PREFIX = "new:"
"""In `Message.to`, this and a project's name ask for a new task there."""


def of_task(task: TaskRow) -> Conversation:
    return Conversation(id=task.task_id, name=task.name, project=task.project, task=task.task_id, title=task.title)


def of_terminal(folder: str, name: str) -> Conversation:
    digest = sha256(f"{folder}\0{name}".encode(errors="replace")).hexdigest()
    return Conversation(id=f"s{digest[:16]}", name=name, project=os.path.basename(folder) or name)


def of_session(store: Store, session: int | None) -> Conversation | None:
    """Returns the conversation of the session with this `seq`, open or ended, or None if it is no longer known."""
    origin = store.sessions.origin(session) if session else None
    if not origin:
        return None
    task = store.tasks.get(origin.task)
    return of_task(task) if task else of_terminal(origin.folder, origin.name)
