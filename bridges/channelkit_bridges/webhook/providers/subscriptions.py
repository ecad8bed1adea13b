"""Recognises a service's request that someone confirm a subscription, by opening a link.

Amazon SNS and Azure Event Grid send one before any alert. Whether to subscribe is for a person to decide, and the link
could lead anywhere. So the hub sends it to a person, and neither the hub nor Claude opens it.
"""

import re
from typing import NamedTuple

from channelkit_bridges.webhook.providers.fields import Fields

_ASKS_TO_CONFIRM = re.compile(r"(subscription|subscribe)[ ._-]?(confirmation|validation)", re.IGNORECASE)


class SubscriptionRequest(NamedTuple):
    """The service's own words about the subscription, and the link that confirms it."""

    text: str
    link: str


def subscription_request_in(body: Fields) -> SubscriptionRequest | None:
    item = next(iter(body), body)  # A service that sends its events in lists sends this in one too.
    link = item.text("SubscribeURL", "data.validationUrl")
    if not link or not _ASKS_TO_CONFIRM.search(item.line("Type", "eventType")):
        return None
    return SubscriptionRequest(item.subject("Message", "topic") or "A subscription awaits confirmation.", link)
