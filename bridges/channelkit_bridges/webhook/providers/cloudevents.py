"""CloudEvents 1.0 over HTTP, in binary and structured mode."""

import json
from base64 import b64decode
from urllib.parse import unquote

from channelkit_bridges.webhook.providers.base import Delivery, Provider, Summary, same
from channelkit_bridges.webhook.providers.fields import Fields, labelled, words
from channelkit_bridges.webhook.providers.headline import Headline

_ATTRIBUTES = ("id", "source", "type", "subject", "time")


class CloudEvents(Provider):
    label = "CloudEvents"
    event_header = "ce-type"
    knows_failures = False
    steps = """\
Have the source POST one event per request, in binary or structured mode:
  URL:     {url}
  Header:  Authorization: Bearer {secret}"""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        return delivery.has_token(secret) or same(secret, delivery.query.get("access_token", ""))

    def content(self, delivery: Delivery) -> bytes:
        if _media_type(delivery).startswith("application/cloudevents-batch"):
            raise ValueError("batches are not taken; send one event per request")
        # An event need not have data.
        return delivery.raw or (b"{}" if delivery.header("ce-id") else b"")

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        envelope = _envelope(delivery, body)
        return (json.dumps([envelope.text("source"), envelope.text("id")]),) if envelope.text("id") else ()

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        envelope = _envelope(delivery, body)
        if not (event := envelope.line("type")):
            return super().summarise(delivery, body)
        data = _data(envelope)
        headline = Headline.of(data)
        lines = [
            labelled("Subject:", envelope.line("subject")),
            labelled("Time:", envelope.line("time")),
            *([data.quote()] if isinstance(data.value, str) else headline.above(data.outline())),
        ]
        source = envelope.line("source")
        meta = {"ce_id": envelope.line("id"), "ce_source": source}
        return Summary(headline.after(words(event, labelled("from", source))), lines, event=event, meta=meta)


def _media_type(delivery: Delivery) -> str:
    return delivery.header("Content-Type").lower()


def _envelope(delivery: Delivery, body: Fields) -> Fields:
    if _media_type(delivery).startswith("application/cloudevents") or not delivery.header("ce-id", "ce-type"):
        return body
    # Replacing what is not UTF-8 would make two IDs one.
    attributes = {
        name: unquote(delivery.header(f"ce-{name}").strip('"'), errors="surrogateescape") for name in _ATTRIBUTES
    }
    return Fields({**attributes, "data": body.value})


def _data(envelope: Fields) -> Fields:
    if "data_base64" not in envelope:
        return envelope["data"]
    try:
        return Fields(b64decode(envelope.text("data_base64")).decode())
    except ValueError:
        return Fields("(binary data, which inbox has as base64)")
