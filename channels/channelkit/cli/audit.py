"""`channelkit audit`, which prints who decided each prompt. It reads the database, and needs no running hub."""

import json
from collections.abc import Iterator
from typing import Any

import click

from channelkit.approvals import audit
from channelkit.cli import local_state
from channelkit.cli.terminal import inert, print_each, print_json_list, since_option
from channelkit.clock import in_a_listing
from channelkit.outbound.literal import one_line


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each call's whole input.")
@since_option
def command(as_json: bool, since: float) -> None:
    """Show who decided each prompt, oldest first."""
    with local_state.reading() as store:
        records: Iterator[dict[str, Any]] = audit.records(store, since) if store else iter(())
        if as_json:
            print_json_list(records)
        else:
            print_each((inert(_lines(record)) for record in records), "There are no prompts.")


def _lines(record: dict[str, Any]) -> str:
    given = record["input"]
    main = (given.get("command") or given.get("file_path") or given) if isinstance(given, dict) else given
    if isinstance(given, dict) and record["tool_name"] == "Push":
        main = f"{given.get('commit')} to {given.get('branch') or 'no branch'}"
    if isinstance(given, dict) and given.keys() == {"question", "started_by"}:
        main = given["question"]
    what = one_line(main if isinstance(main, str) else json.dumps(main, ensure_ascii=False), 100)
    facts = (
        f"{name} {one_line(record[key], 500)}"
        for name, key in (("by", "actor"), ("saying", "reason"), ("rule", "rule"), ("after", "event_id"))
        if record[key]
    )
    session = record["session"] or "-"
    heading = f"{in_a_listing(record['ts'])}  {session}  {record['request_id']}  {record['tool_name']}: {what}"
    return f"{heading}\n    {'; '.join([record['outcome'], *facts])}"
