"""The notice that gives a person a link to confirm, such as the one that starts a subscription to Amazon SNS.

The link holds a token, and is of no use without it. So it is the one part of a notice that is not masked.
"""

import re

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Message
from channelkit.api.redaction import redact
from channelkit.masking import masked, shorten
from channelkit.notices.audiences import gate_for
from channelkit.notices.owing import owe
from channelkit.notices.pacing import NoticePacing
from channelkit.outbound.literal import one_line
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store

SHOWN_IN_STATUS_S = 3600
MOST_IN_STATUS = 5
LONGEST_QUOTE = 200
_NOTE = "", "links to confirm"
_WEB_ADDRESS = re.compile(r"https?://(?P<host>[A-Za-z0-9.-]{1,253}(:[0-9]{1,5})?)([/?][!-~]{0,1500})?")
_PACING = NoticePacing("links to confirm", at_once=5, first_pause_s=60, longest_pause_s=3600)


def send_link(store: Store, handle: BridgeHandle, alert: Message) -> str:
    """Has the alert's `confirm_url` sent to a person. Returns why it cannot, or "". Call it inside `Store.commit`."""
    address = _WEB_ADDRESS.fullmatch(alert.confirm_url)
    if not address:
        return "the link to confirm is not a plain web address of up to 1,500 characters"
    source = f"{handle.name}:{alert.sender}"
    if store.clock.steady() < _PACING.paused_until(store, source):
        return "too many links to confirm have come in a row; try again in a few minutes"
    _PACING.count(store, source)
    name = one_line(str(alert.meta.get("route") or alert.sender), 60)
    words = one_line(masked(shorten(alert.text, 10 * LONGEST_QUOTE)), LONGEST_QUOTE)
    text = (
        f"A service that posts to “{name}” asks you to confirm a subscription. It says: “{words}” "
        f"If you have just set that up, open this link to {address['host']}. If not, ignore it."
    )
    link = redact(alert.confirm_url)
    audience = alert.answer_in or APPROVERS
    owe(store, "link_to_confirm", audience, text, gate=gate_for(audience), link=link)
    # Someone who is still setting up may have no chat yet.
    latest = [*store.notes.get(*_NOTE, []), (store.clock.steady(), text, link)]
    store.notes.put(*_NOTE, latest[-MOST_IN_STATUS:])
    return ""


def recent(store: Store) -> list[dict[str, str]]:
    """Returns the links of the last hour, for `status`."""
    since = store.clock.steady() - SHOWN_IN_STATUS_S
    return [{"text": text, "link": link} for at, text, link in store.notes.get(*_NOTE, []) if at > since]
