"""The webhook provider for CloudEvents 1.0 over HTTP.

In structured mode, the body holds the event's attributes and its data. In binary mode, the attributes are in `ce-`
headers and the body is the data. Both modes are supported.
"""

import json
from base64 import b64decode
from urllib.parse import unquote

from channelkit_bridges.webhook.providers.base import Delivery, Provider, Summary
from channelkit_bridges.webhook.providers.fields import Fields, join_words, labelled
from channelkit_bridges.webhook.providers.guessing import GuessedSummary

_ATTRIBUTES = ("id", "source", "type", "subject", "time")
_NOT_DATA = (*_ATTRIBUTES, "specversion", "datacontenttype", "dataschema")


class CloudEvents(Provider):
    """A CloudEvents source signs nothing. It sends the secret in `Authorization`, or as `access_token` in the query."""

    label = "CloudEvents"
    event_header = "ce-type"
    knows_failures = False
    takes_password = True
    steps = """\
Have the source POST one event per request, in binary or structured mode:
  URL:     {url}
  Header:  Authorization: Bearer {secret}"""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        return delivery.has_token(secret, parameter="access_token")

    def content(self, delivery: Delivery) -> bytes:
        if _media_type(delivery).startswith("application/cloudevents-batch"):
            raise ValueError("batches are not supported; send one event per request")
        # An event need not have data, so an empty body in binary mode is read as an empty object.
        return delivery.raw or (b"{}" if delivery.header("ce-id") else b"")

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        """Returns the key by which a duplicate is recognised. An event's source and ID are unique together."""
        envelope = _envelope(delivery, body)
        return (json.dumps([envelope.text("source"), envelope.text("id")]),) if envelope.text("id") else ()

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        envelope = _envelope(delivery, body)
        event = envelope.line("type")
        source = envelope.line("source")
        is_an_envelope = "specversion" in envelope or envelope is not body or (source and _has_data(envelope))
        if not event or not is_an_envelope:  # Many other layouts have a `type` too.
            return super().summarise(delivery, body)
        data = _data(envelope)
        guess = GuessedSummary(data)
        title = guess.title(join_words(event, labelled("from", source)))
        if isinstance(data.value, dict | list):
            lines = guess.lines(title)
        elif isinstance(data.value, str):
            lines = [data.quote()]
        else:
            lines = list(data.outline())
        lines += labelled("Subject:", envelope.line("subject")), labelled("Time:", envelope.line("time"))
        meta = {"ce_id": envelope.line("id"), "ce_source": source, "severity": guess.severity}
        return Summary(title, lines, event=event, meta=meta)


def _media_type(delivery: Delivery) -> str:
    return delivery.header("Content-Type").lower()


def _envelope(delivery: Delivery, body: Fields) -> Fields:
    """Returns the event's attributes and data in the layout of structured mode, whichever mode it was sent in."""
    if _media_type(delivery).startswith("application/cloudevents") or not delivery.header("ce-id", "ce-type"):
        return body
    # Bytes that are not UTF-8 are escaped. Replacing them could make two different IDs equal.
    attributes = {
        name: unquote(delivery.header(f"ce-{name}").strip('"'), errors="surrogateescape") for name in _ATTRIBUTES
    }
    return Fields({**attributes, "data": body.value})


def _has_data(envelope: Fields) -> bool:
    return "data" in envelope or "data_base64" in envelope


def _data(envelope: Fields) -> Fields:
    """Returns the event's data. Base64 data is decoded if it is text, and otherwise replaced with a note."""
    if not _has_data(envelope):
        return envelope.without(*_NOT_DATA)
    if "data_base64" not in envelope:
        return envelope["data"]
    try:
        return Fields(b64decode(envelope.text("data_base64")).decode())
    except ValueError:
        return Fields("(binary data, which the inbox tool returns as base64)")
