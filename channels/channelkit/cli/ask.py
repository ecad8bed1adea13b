import click

from channelkit.cli import script_input, scripts
from channelkit.cli.terminal import inert, print_json


@click.command()
@click.argument("text", required=False)
@script_input.meta_option
@script_input.session_option
@click.option("--choices", default="", metavar="A,B", help="The answer must be exactly one of these.")
@click.option("--timeout", type=click.FloatRange(0), default=600, show_default=True, help="Seconds to wait.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, also on a failure.")
def command(text: str | None, meta: dict[str, str], session: str, choices: str, timeout: float, as_json: bool) -> None:
    """Print Claude's final answer, or exit with 1. With `-` or no TEXT, it is read from standard input."""
    listed = [each.strip() for each in choices.split(",")] if choices else []
    script_input.note_any_wait(
        event := scripts.submit(script_input.text_of(text), session, meta, choices=listed, waits=True)
    )
    event = scripts.conclude(event, listed, timeout)
    if as_json:
        fields = {name: event[name] for name in ("event_id", "state", "outcome", "done", "replies", "why")}
        print_json(fields | {name: event[name] or None for name in ("answer", "failure")})
    elif not event["failure"]:
        script_input.print_answer(event["answer"])
    if event["failure"]:
        raise click.ClickException(inert(event["failure"]))
