"""Turns whatever an alert says about its problem into one complete `Report`, which is safe to store.

A bridge may give a whole report, only a cause, or nothing at all. From here on, the core treats them all alike.
"""

import hashlib
from dataclasses import replace

from channelkit.api.errors import Rejected
from channelkit.api.messages import Message
from channelkit.api.redaction import redact
from channelkit.api.reports import Part, Report
from channelkit.delivery.ranking import Rank, rank_of
from channelkit.delivery.titles import title_of
from channelkit.masking import masked, shorten
from channelkit.outbound.literal import one_line, visible
from channelkit.store.event_rows import EventRow
from channelkit.store.store import Store
from channelkit.store.table import storable

LONGEST_NAME = 160
LONGEST_LABEL = 120
LONGEST_SEVERITY = 30
LONGEST_DETAIL = 600
LONGEST_LINK = 600
LONGEST_KEY = 64
MOST_ORDER_NUMBERS = 8
# A text is masked before it is cut, since a cut could leave half of a password that is no longer recognised. No more
# than this much of it is looked at.
MASKED_CHARACTERS = 4000


def cause_of(alert: EventRow, message: Message) -> str:
    """Returns the key under which the alert's incident is stored. One sender cannot touch another's incidents."""
    return _short_hash(f"{alert.bridge}\x1f{alert.sender}\x1f{message.cause or alert.event_id}")


def words_of(alert: EventRow) -> str:
    """Returns the value for `IncidentRow.newest_words`."""
    return _short_hash(alert.head)


def workflow_of(alert: EventRow, report: Report) -> str:
    """Returns the value for `IncidentRow.workflow`, which is empty if the report names no workflow."""
    return _short_hash(f"{alert.bridge}\x1f{alert.sender}\x1f{report.workflow}") if report.workflow else ""


def report_of(store: Store, alert: EventRow, message: Message) -> Report | None:
    """Returns the alert's report, or None if it is about no incident. Raises `Rejected` if the report is too large."""
    report = message.report
    if report and not message.cause and not (report.parts and message.escalate_to):
        return None
    if report is None:
        report = _implied_report(store, alert, message)
    elif len(report.parts) > Report.MOST_PARTS or any(len(each.order) > MOST_ORDER_NUMBERS for each in report.parts):
        limits = f"{Report.MOST_PARTS:,} parts, each with {MOST_ORDER_NUMBERS} numbers in its order"
        raise Rejected(f"a report may have at most {limits}")
    if report is None:
        return None
    severity = str(message.meta.get("severity") or ("critical" if alert.is_critical else ""))
    parts = {}
    # If a report names a part twice, the failure comes last, and so is the one that counts.
    for part in sorted(report.parts, key=lambda each: each.failing):
        key = storable(part.key) if len(part.key) <= LONGEST_KEY else _short_hash(part.key)
        began = min(part.since, alert.sent_at) if part.since and part.since > 0 else alert.sent_at
        parts[key] = Part(
            bool(part.failing),
            key,
            label=storable(part.label[:MASKED_CHARACTERS]),
            severity=one_line(storable(part.severity or severity), LONGEST_SEVERITY),
            order=part.order,
            revision=_short_hash(part.revision),
            head=_short_hash(part.head),
            occurrence=_short_hash(part.occurrence),
            since=began,
        )
    name, detail = _name_and_detail(report, message)
    link = _safe(report.link).strip()
    return replace(
        report,
        parts=tuple(parts.values()),
        name=one_line(name, LONGEST_NAME) or "An alert",
        detail=detail if len(detail) <= LONGEST_DETAIL else f"{detail[:LONGEST_DETAIL]}…",
        link=one_line(link, LONGEST_LINK) if len(link) <= LONGEST_LINK else "",
    )


def label_as_shown(label: str) -> str:
    """Returns a part's label as a person may read it. An alert can have thousands, so this is done only to show one."""
    return one_line(_safe(label), LONGEST_LABEL)


def _implied_report(store: Store, alert: EventRow, message: Message) -> Report | None:
    """Returns the report that an alert's other fields amount to, for an alert that brings none."""
    is_good_news = message.resolves or rank_of(alert.title, message.meta) is Rank.RESOLVED
    if is_good_news and message.cause:
        keys = [each.key for each in store.incident_parts.not_recovered(cause_of(alert, message))]
        # A monitor's recovery says "resolved". Other good news, such as "success", is the result of a run.
        is_run = str(message.meta.get("status")).lower() != "resolved"
        return Report(tuple(Part(False, key) for key in keys or [""]), is_run=is_run)
    if is_good_news or not (message.cause or message.escalate_to):
        return None
    # Nothing says whether two such alerts are the same failure. If their words differ, Claude may need both.
    return Report((Part(True, occurrence=message.text),), detail=message.text)


def _name_and_detail(report: Report, message: Message) -> tuple[str, str]:
    """Returns the words for a card, with credentials masked. A first line that is the name is not repeated."""
    detail = _safe(report.detail).strip()
    if report.name:
        return _safe(report.name), visible(detail)
    given = _safe(message.title)
    name = title_of(given, "" if given else _safe(message.text))
    first_line, _, rest = detail.partition("\n")
    return name, visible(rest if first_line.strip() == name.strip() else detail).strip()


def _safe(text: str) -> str:
    return storable(masked(redact(shorten(text, MASKED_CHARACTERS)))) if text else ""


def _short_hash(text: str) -> str:
    """Returns a hash of the text. An empty text stays empty, since it means that no value was given."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32] if text else ""
