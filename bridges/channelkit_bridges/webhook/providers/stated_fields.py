"""Reads the fields by which a body of any layout can make its alerts one incident: `cause`, `status` and `title`.

Senders and `token` routes both use it. docs/reference/webhook.md describes the fields.
"""

from collections.abc import Sequence

from channelkit import Part, Report
from channelkit_bridges.webhook.providers.body_values import WORKING
from channelkit_bridges.webhook.providers.fields import Fields


def stated_report(
    body: Fields, title: str, *, detail: str, link: str = "", subjects: Sequence[str] = (), has_failed: bool = False
) -> Report | None:
    """Returns what the body says about its `cause`, or None if it names none. `title` may have been guessed.

    `subjects` are the names in the body, such as its host's, that tell one failure from another. `has_failed` says
    that another field reports a failure, which then outweighs a good `status`.
    """
    if not body.text("cause"):
        return None
    is_failing = has_failed or not WORKING.fullmatch(body.line("status"))
    # The sender may never report a recovery. So a failure with a new title or subject counts as a new one.
    part = Part(is_failing, occurrence=repr((title or body.value, subjects)))
    return Report((part,), name=title or body.line("cause"), detail=detail, link=link)
