"""Reads the few fields that channelkit understands in the JSON that a sender posts.

They are `title`, `severity`, `cause` and `status`. Claude still gets the whole body, exactly as it was sent. A body
that is not a JSON object is ordinary text.
"""

import json
from dataclasses import replace

from channelkit import Message
from channelkit_bridges.webhook.providers.fields import Fields
from channelkit_bridges.webhook.providers.guessing import GuessedSummary
from channelkit_bridges.webhook.providers.stated_fields import stated_report
from channelkit_bridges.webhook.providers.subscriptions import subscription_request_in

LONGEST_READ = 128 * 1024
"""A longer body is not parsed, since that would hold up the hub."""


def with_fields_of_its_json(message: Message) -> Message:
    """Returns the message with the title, severity and cause that its text gives, if that is a JSON object."""
    text = message.text
    if len(text) > LONGEST_READ or not text.lstrip().startswith(("{", "[")):
        return message
    try:
        body = Fields(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return message
    request = subscription_request_in(body)
    if request:
        return replace(message, text=request.text, confirm_url=request.link)
    if not isinstance(body.value, dict):
        return message
    title = body.line("title")
    severity = body.line("severity", most=30)
    if not title or not severity:
        guess = GuessedSummary(body)
        title = title or guess.headline
        severity = severity or guess.severity
    meta = {**message.meta, "severity": severity or None, "status": body.line("status", most=30) or None}
    report = stated_report(body, title, detail=body.line("description", "message"))
    return replace(message, title=title, meta=meta, cause=body.text("cause"), report=report)
