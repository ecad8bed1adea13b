"""Implements `channelkit dry-run`, which shows what a route would make of a saved webhook body.

The command line finds `command` through an entry point in pyproject.toml. It needs no running hub.
"""

import json
import re
from typing import BinaryIO

import click

from channelkit import Message, Misconfigured, load_bridge
from channelkit_bridges.webhook.settings import WebhookSettings

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Matches control characters other than tab and newline, text direction overrides, and lone surrogates."""


@click.command()
@click.argument("route")
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--event", default="", metavar="TYPE", help="The provider's event header, such as workflow_run.")
@click.option(
    "--content-type",
    default="application/x-www-form-urlencoded",
    metavar="TYPE",
    help="The body's Content-Type, which a token route needs for a multipart form or another charset.",
)
def command(route: str, file: BinaryIO, event: str, content_type: str) -> None:
    """Show what Claude would get for a saved webhook body, or which filter drops it.

    ROUTE is a route in config.toml, or a provider's name to try it with no filters. No signature is checked,
    and nothing is stored or sent.
    """
    from channelkit_bridges.http_server import HttpRefusal
    from channelkit_bridges.webhook.bodies import LARGEST_BODY_BYTES, TOO_LARGE
    from channelkit_bridges.webhook.providers import Delivery
    from channelkit_bridges.webhook.routes import Endpoint

    name = route.strip("/")
    endpoint = Endpoint(name, _settings_with_route(name))
    raw = file.read(LARGEST_BODY_BYTES + 1)
    if len(raw) > LARGEST_BODY_BYTES:
        raise click.ClickException(TOO_LARGE)
    event_header = endpoint.provider.event_header
    headers = {"Content-Type": content_type, event_header or "X-Event": event}
    try:
        outcome = endpoint.to_message(Delivery(raw, headers))
    except HttpRefusal as refusal:
        raise click.ClickException(str(refusal)) from None
    shown = _describe(outcome, len(raw)) if isinstance(outcome, Message) else f"Ignored: {outcome.reason}."
    alert = outcome if isinstance(outcome, Message) else outcome.for_its_incident
    if alert and alert.cause and alert.report and alert.report.parts:
        says = "is failing" if any(part.failing for part in alert.report.parts) else "has recovered"
        shown += f"\nIt tells the hub that its cause {says}."
    # Someone else wrote the body, so characters that could control the terminal are printed as escapes.
    click.echo(_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], shown))


def _settings_with_route(name: str) -> WebhookSettings:
    """Returns the user's settings if they have this route, or else settings with a route for the provider so named."""
    from channelkit_bridges.webhook.providers import find

    settings = load_bridge("webhook").settings
    assert isinstance(settings, WebhookSettings)
    if name in settings.routes:
        return settings
    try:
        secret = find(name).new_secret()
    except ValueError as error:
        raise Misconfigured(
            f"{name!r} is not a route ({', '.join(settings.routes) or 'there are none'}), and {error}"
        ) from None
    return WebhookSettings.model_validate({"routes": {name: {"provider": name, "secret": secret}}})


def _describe(message: Message, body_bytes: int) -> str:
    """Returns the message in the tag that Claude would see, followed by its size and where it would go."""
    if message.confirm_url:
        return (
            f"It asks for a subscription to be confirmed. A person gets its link, and Claude does not:\n{message.text}"
        )
    meta = {**message.meta, "instruction": message.instruction}
    attributes = "".join(f" {key}={json.dumps(value, ensure_ascii=False)}" for key, value in meta.items() if value)
    lines = [
        f"<channel{attributes}>\n{message.text}\n</channel>\n",
        f"Accepted: {len(message.text):,} characters, from a body of {body_bytes:,} bytes.",
    ]
    lines += (f"Attached: {file.name}, of {file.size:,} bytes." for file in message.attachments)
    if message.session:
        lines.append(f"It waits for the session {message.session}.")
    if message.answer_in:
        lines.append(f"Claude's answer goes to {message.answer_in}.")
    return "\n".join(lines)
