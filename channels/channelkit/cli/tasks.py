"""`channelkit tasks`, which lists tasks and shows or discards one. Only discarding needs a hub."""

import click

from channelkit.api.errors import Rejected
from channelkit.cli import local_state
from channelkit.cli.hub_client import HubClient
from channelkit.cli.terminal import inert, print_each, print_json, print_json_list, say
from channelkit.store.store import Store
from channelkit.store.tasks import ChangeRow, TaskRow
from channelkit.tasks import states
from channelkit.tasks.states import TaskState

_VERDICTS = {"passed": "passed", "failed": "failed", "inconclusive": "was inconclusive", "not_run": "was not run"}


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """List Claude's unattended conversations, latest first."""
    if ctx.invoked_subcommand:
        return
    with local_state.reading() as store:
        found = states.with_states(store, store.tasks.newest()) if store else []
        if as_json:
            print_json_list(states.fields(store, *each) for each in found if store)
        else:
            print_each((_line(*each) for each in found), "There are no tasks.")


@command.command()
@click.argument("task_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(task_id: str, as_json: bool) -> None:
    """Show a task, and its latest change."""
    with local_state.reading() as store:
        task = store.tasks.find(task_id) if store else None
        if not store or not task:
            raise Rejected(f"there is no task {task_id}; `channelkit tasks` lists them")
        state: TaskState = next((state for _, state in states.with_states(store, [task])), "idle")
        fields = states.fields(store, task, state)
        change = store.changes.latest_of(task.seq)
        facts = _facts_of(change) if change else {}
        if as_json:
            print_json(fields | {"change": facts or None})
            return
        shown = fields | {"state": f"{state}: {states.WORDS[state]}", "cost_usd": f"{task.cost_usd:.2f}"} | facts
        say("\n".join(f"{name + ':':<10}{value}" for name, value in shown.items() if value))
        if change:
            say(_summary_and_diff(store, change))


@command.command()
@click.argument("task_id", metavar="ID")
def discard(task_id: str) -> None:
    """Stop a task, and drop its change, its copy and whatever waits for it."""
    with HubClient.started() as hub:
        hub.ask("discard_task", task_id=task_id)
    say(f"Discarded {task_id}. Nothing was pushed, and your checkout is as it was.")


def _line(task: TaskRow, state: TaskState) -> str:
    return inert(f"{task.task_id:<6} {state:<10} {task.mode:<12} ${task.cost_usd:<6.2f} {task.project}: {task.title}")


def _facts_of(change: ChangeRow) -> dict[str, str]:
    has_its_patch = change.state in ("open", "pushing")
    return {
        "commit": change.sha,
        "files": change.files,
        "check": f"`{change.command}` {_VERDICTS[change.verdict]}" if change.command else "none is set",
        "branch": change.branch,
        "remote": change.remote,
        "problem": change.problem,
        "patch": str(local_state.home() / "patches" / change.patch) if has_its_patch else "",
    }


def _summary_and_diff(store: Store, change: ChangeRow) -> str:
    warnings = "\n".join(f"Warning: {each}" for each in change.warnings)
    return "\n" + "\n\n".join(filter(None, (change.message, warnings, store.changes.diff_of(change))))
