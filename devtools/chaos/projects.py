"""The rule that no reply, tap, edit or reaction reaches another project."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from devtools.chaos.ledger import Ledger


def strays(ledger: "Ledger") -> Iterator[str]:
    """Each may reach the session behind the message that it refers to or, once that has ended, one in its folder."""
    received_by: defaultdict[int, set[str]] = defaultdict(set)
    for position, push in enumerate(ledger.pushes):
        for number in push.numbers:
            received_by[number].add(push.host)
            if not (reference := ledger.sent[number].reference):
                continue
            owners = {reference.writer} if reference.own_message is None else received_by[reference.own_message]
            if not any(_may_take(ledger, push.host, owner, position) for owner in owners):
                meant = ", ".join(_described(ledger, owner) for owner in sorted(owners))
                yield f"#{number}, {reference.kind} for {meant}, reached {_described(ledger, push.host)}"
    for number, sent in enumerate(ledger.sent):
        if sent.reference and sent.reference.must_be_refused and (received_by[number] or sent.stored_as):
            yield f"#{number}, a tap on a choice of {sent.reference.writer}, which had ended, became an event"


def _may_take(ledger: "Ledger", host: str, owner: str, position: int) -> bool:
    has_ended = position >= ledger.hosts[owner].pushes_before_end
    return host == owner or (has_ended and ledger.hosts[host].folder == ledger.hosts[owner].folder)


def _described(ledger: "Ledger", host: str) -> str:
    return f"{host} in {ledger.hosts[host].folder}"
