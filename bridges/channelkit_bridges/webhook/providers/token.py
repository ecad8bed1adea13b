"""The webhook provider named `token`, for any service that can send a secret, in whatever layout it posts."""

import re
from dataclasses import replace

from channelkit import Report
from channelkit_bridges.webhook.providers.base import Delivery, Provider, Summary
from channelkit_bridges.webhook.providers.fields import Fields, one_line
from channelkit_bridges.webhook.providers.guessing import GuessedSummary
from channelkit_bridges.webhook.providers.stated_fields import stated_report

_DELIVERY_ID_HEADERS = (
    "Webhook-Id",
    "Svix-Id",
    "X-Amz-Sns-Message-Id",
    "X-Atlassian-Webhook-Identifier",
    "X-Request-UUID",
    "Linear-Delivery",
)
"""The headers in which services give each delivery an ID of its own."""
_EVENT_HEADER = re.compile(r"(x-)?(\w+-)?event(-key|-type|-name)?", re.IGNORECASE)


class Token(Provider):
    """The service signs nothing. It sends the secret as a bearer token, as a Basic password, or in the address."""

    label = ""
    knows_failures = False
    takes_password = True
    takes_any_body = True
    steps = """\
Have the service POST JSON, a form or text to:
  URL:       {url}
Give it the secret in one of these ways:
  Header:    Authorization: Bearer {secret}
  Password:  {secret}  (Basic authentication, with any user name)
  Address:   {url}?token={secret}
Use the address only if the service has no other way, since the service and any proxy may log it."""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        return delivery.has_token(secret, parameter="token")

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        """The body is no ID, since a script may send the same words each time that its job fails."""
        return (delivery.header(*_DELIVERY_ID_HEADERS),)

    def event(self, delivery: Delivery) -> str:
        return one_line(delivery.header(*filter(_EVENT_HEADER.fullmatch, delivery.headers)), 80)

    def summarise_guess(self, guess: GuessedSummary, body: Fields, event: str) -> Summary:
        summary = super().summarise_guess(guess, body, event)
        is_good_news = guess.is_good_news(event)
        # The hub trusts a `status` such as "success". So it does not get one that the rest of the body contradicts.
        status = "" if guess.claims_all_is_well and not is_good_news else guess.status
        meta = {"severity": body.line("severity", most=30) or guess.severity, "status": status}
        detail = "\n".join(line for line in summary.lines if line != guess.link)
        # In another service's layout, `cause` may be a reason that many failures share, such as "timeout".
        title = body.line("title") or guess.headline
        report = stated_report(
            body, title, detail=detail, link=guess.link, subjects=guess.subjects, has_failed=guess.has_a_failing_field
        )
        if not report and is_good_news:
            report = Report()  # Otherwise a route with `escalate_to` would wake someone for it.
        return replace(summary, meta=meta, cause=body.text("cause"), report=report)
