import click

from channelkit.cli import script_input, scripts


@click.command()
@click.argument("text", required=False)
@script_input.meta_option
@script_input.session_option
@click.option("--reply-to", default="", metavar="BRIDGE:CHAT", help="Send the answer to this chat.")
@click.option(
    "--wait", is_flag=True, help="Print Claude's first answer instead of the event's ID. `ask` gives the last."
)
@click.option("--timeout", type=click.FloatRange(0), default=600, show_default=True, help="Seconds to --wait.")
def command(text: str | None, meta: dict[str, str], session: str, reply_to: str, wait: bool, timeout: float) -> None:
    """Push an event from a script. With `-` or no TEXT, it is read from standard input."""
    event = scripts.submit(script_input.text_of(text), session, meta, reply_to=reply_to, waits=wait)
    script_input.note_any_wait(event)
    if not wait:
        click.echo(event["event_id"])
        return
    event = scripts.wait(event, timeout, ["answered"])
    if not event["replies"]:
        how = f"its outcome is {event['outcome']}" if event["outcome"] else f"the event is {event['state']}"
        raise click.ClickException(f"no answer: {how}; see `channelkit events show {event['event_id']}`")
    script_input.print_answer("\n\n".join(event["replies"]))
