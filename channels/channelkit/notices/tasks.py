"""The notices about a task's change, and about what a task waits for. Call each function inside `Store.commit`."""

from collections.abc import Sequence

from channelkit.notices.owing import owe
from channelkit.outbound.literal import one_line
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store
from channelkit.store.tasks import ChangeRow, TaskRow

MOST_NAMES = 5


def pushed(store: Store, task: TaskRow, change: ChangeRow, link: str) -> None:
    lines = [f"Pushed {change.short_sha} to {change.branch}, for {_about(task)}."]
    if link:
        lines.append(f"To open a pull request: {link}")
    if change.results and task.incident:
        lines.append("You will be told whether its next run passes.")
    elif change.results:
        lines.append("You will be told whether its next run passes, if the sender of the failure reports that too.")
    _tell(store, task, change, "\n".join(lines), silent=True)


def pushed_after_all(store: Store, task: TaskRow, change: ChangeRow, branch: str) -> None:
    text = (
        f"The push of {change.short_sha} for {_about(task)} had seemed to fail, but the commit has reached "
        f"{branch}. If you do not want it there, revert it."
    )
    _tell(store, task, change, text)


def fix_passed(store: Store, task: TaskRow, change: ChangeRow, *, needs_merging: bool) -> None:
    run = f"{change.short_sha} has passed on {change.branch}"
    text = f"✅ The fix for {_about(task)} worked: {run}."
    if needs_merging:
        text = f"✅ The fix for {_about(task)} passes, and needs merging: {run}. The failure lasts until it is merged."
    _tell(store, task, change, text)


def fix_failed(store: Store, task: TaskRow, change: ChangeRow, *, is_resumed: bool) -> None:
    text = f"The fix for {_about(task)} did not work: {change.short_sha} has failed on {change.branch}."
    if is_resumed:
        _tell(store, task, change, f"{text} Claude is looking at the new failure.", silent=True)
    else:
        ways_on = f"Reply here to tell it what to do, or run `channelkit resume {task.task_id}`."
        _tell(store, task, change, f"{text} Claude will not try again by itself. {ways_on}")


def no_review(store: Store, task: TaskRow, session: int, problem: str) -> None:
    text = (
        f"Claude's edits for {_about(task)} cannot be offered for review: {problem}. They are still in its copy. "
        f"Reply here to tell it what to do, or run `channelkit resume {task.task_id}`."
    )
    owe(store, "no_review", APPROVERS, text, gate="approver", session=session)


def kept_as_a_patch(store: Store, task: TaskRow, path: str) -> None:
    text = f"The copy for {_about(task)} has been deleted. Its undecided change is kept in {path}. "
    text += "`git am --keep-cr` applies it."
    owe(store, "kept_as_a_patch", APPROVERS, text, gate="approver", silent=True)


def edits_not_kept(store: Store, task: TaskRow, problem: str) -> None:
    text = f"The copy for {_about(task)} has been deleted. Any edits that had no review could not be kept: {problem}."
    owe(store, "edits_not_kept", APPROVERS, text, gate="approver", silent=True)


def waits_for_approval(store: Store, chat_id: str, session: int, subject: str, names: Sequence[str]) -> None:
    """Tells a group whose approval its task waits for. It says nothing of what is asked, which only they may read."""
    shown = [one_line(name, 40) for name in names[:MOST_NAMES]]
    if len(names) > MOST_NAMES or not names:
        shown.append("another approver" if names else "an approver")
    text = f"This task is waiting for approval from {' or '.join(shown)}. The request has been sent in private."
    owe(store, "waits_for_approval", chat_id, text, subject=subject, session=session, silent=True)


def _about(task: TaskRow) -> str:
    """Names a task. A chat's task has its first message as its title, which other chats may not read."""
    is_a_chats = task.purpose.startswith("chat ")
    return f"the task {task.task_id}" if is_a_chats or not task.title else f"“{task.title}” ({task.task_id})"


def _tell(store: Store, task: TaskRow, change: ChangeRow, text: str, *, silent: bool = False) -> None:
    """Tells the approver who pressed Push, and the task's own chat if that is another one."""
    prompt = store.prompts.get(change.token)
    pusher = prompt.actor if prompt and prompt.actor else APPROVERS
    owe(store, "task_news", pusher, text, gate="approver", session=change.session, silent=silent)
    bridge, _, chat = task.audience.partition(":")
    known = store.chats.get(bridge, chat)
    is_the_pushers = pusher in (task.audience, f"{bridge}:{known.owner}" if known else "")
    if chat and not is_the_pushers:
        owe(store, "task_news", task.audience, text, session=change.session, silent=silent)
