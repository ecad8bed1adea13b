"""Reads the fields by which a body of any layout can make its alerts one incident: `cause`, `status` and `title`.

Senders and `token` routes both use it. docs/webhook.md describes the fields.
"""

from channelkit import Part, Report
from channelkit_bridges.webhook.providers.body_values import WORKING
from channelkit_bridges.webhook.providers.fields import Fields


def stated_report(body: Fields, title: str, *, detail: str, link: str = "") -> Report | None:
    """Returns what the body says about its `cause`, or None if it names none. `title` may have been guessed."""
    if not body.text("cause"):
        return None
    # The sender may never report a recovery. So a failure with a new title counts as a new one, which Claude hears of.
    part = Part(not WORKING.fullmatch(body.line("status")), occurrence=title or repr(body.value))
    return Report((part,), name=title or body.line("cause"), detail=detail, link=link)
