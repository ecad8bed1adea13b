"""Writes the answer to the chat command `/tasks`, with its buttons. `taps.py` handles a press of one."""

from channelkit.api.messages import Button
from channelkit.delivery.choosing import purpose_of_chat
from channelkit.store.store import Store
from channelkit.tasks import states

LOOKED_AT = 200
MOST_LISTED = 10


def listing(store: Store, chat_id: str, *, is_private: bool) -> tuple[str, list[Button]]:
    """Lists the tasks that are under way, and then the latest others. A group is shown only its own task's title."""
    found = states.with_states(store, store.tasks.newest(LOOKED_AT))
    found.sort(key=lambda each: each[1] not in states.UNDER_WAY)
    lines = []
    buttons = []
    for task, state in found[:MOST_LISTED]:
        is_this_chats = task.is_current and task.purpose == purpose_of_chat(chat_id)
        facts = [task.task_id]
        if is_private or is_this_chats or task.audience == chat_id:
            facts += task.project, task.title
        cost = f" (${task.cost_usd:.2f})" if is_private else ""
        lines.append(f"{'▶' if is_this_chats else '•'} {' · '.join(filter(None, facts))}: {states.WORDS[state]}{cost}")
        if state in ("review", "waiting"):
            buttons.append(Button(f"Show the card of {task.task_id}", f"t:{task.seq}:crd"))
        if state in ("running", "waiting"):
            buttons += (
                Button(f"Diff of {task.task_id}", f"t:{task.seq}:dif"),
                Button(f"Stop {task.task_id}", f"t:{task.seq}:stp"),
            )
    if len(found) > MOST_LISTED:
        lines.append("There are more. `channelkit tasks` lists them all.")
    return "\n".join(lines) or "There are no tasks.", buttons
