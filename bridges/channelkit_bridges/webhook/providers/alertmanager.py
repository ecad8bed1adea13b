"""Prometheus Alertmanager, and Grafana, which sends the same layout."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import replace

from channelkit_bridges.webhook.providers.base import Delivery, Provider, RouteOptions, Summary
from channelkit_bridges.webhook.providers.fields import LONGEST_LINK, Fields, bracketed, labelled, listed, some, words

MOST_ALERTS = 8
MOST_LABELS = 15
MOST_NAMES = 3
# Worst first. Severities are a convention, so one that is not here goes with `_UNKNOWN`, ahead of the harmless ones.
_UNKNOWN = ""
_SEVERITIES = (
    ("emergency", "disaster", "fatal", "p0", "sev0"),
    ("critical", "crit", "page", "p1", "sev1"),
    ("error", "high", "major", "p2", "sev2"),
    ("warning", "warn", "medium", "average", "p3", "sev3"),
    (_UNKNOWN,),
    ("minor", "low", "ticket", "p4", "sev4"),
    ("info", "informational", "debug", "none", "p5", "sev5"),
)
_RANKS = {name: rank for rank, names in enumerate(_SEVERITIES) for name in names}
# Grafana's legacy alerting has `state` in place of `status`.
_LEGACY_STATES = {"alerting": "firing", "ok": "resolved"}
_QUIET = ("resolved", "paused", "pending")
_NAMES_A_SERIES = re.compile("metric=|labels={[^}]")


class Alertmanager(Provider):
    label = "Alertmanager"
    proof_headers: tuple[str, ...] = ("Authorization",)
    steps = """\
Add a receiver to alertmanager.yml, and name it in a route there:
  receivers:
    - name: claude
      webhook_configs:
        - url: {url}
          http_config:
            authorization:
              credentials: {secret}"""

    def verify(self, delivery: Delivery, secret: str) -> bool:
        return delivery.has_token(secret)

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        """There is no delivery ID. The same alerts, in the same states since the same times, are no news."""
        occurrences = sorted(
            json.dumps(
                [each.text("fingerprint"), each["labels"].value, _status(each, body), each.text("startsAt")],
                sort_keys=True,
            )
            for each in body["alerts"]
        )
        if not occurrences:
            return () if delivery.header("Authorization") else (delivery.fingerprint,)
        return (hashlib.sha256(json.dumps([occurrences, body.line("truncatedAlerts")]).encode()).hexdigest(),)

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        alerts = sorted(body["alerts"], key=lambda alert: (_status(alert, body) != "firing", _rank(alert)))
        if not alerts:
            status = body.line("status") or _LEGACY_STATES.get(body.line("state"), body.line("state"))
            other = _legacy(body, status) if "ruleName" in body else super().summarise(delivery, body)
            return replace(other, event=status, failed=status not in _QUIET)
        states = Counter(_status(alert, body) for alert in alerts)
        status = _status(alerts[0], body)
        names = ", ".join(some(list(dict.fromkeys(filter(None, map(_name, alerts)))), MOST_NAMES))
        severity = body.line("commonLabels.severity") or alerts[0].line("labels.severity")
        common = dict(_pairs(body["commonLabels"]))
        lines = [
            ", ".join(f"{count:,} {state}" for state, count in states.items()) if len(alerts) > 1 else "",
            labelled("Labels:", _listed({key: value for key, value in common.items() if key != "alertname"})),
            *_annotations(body["commonAnnotations"], Fields(None)),
            *(_alert(alert, body, common) for alert in alerts[:MOST_ALERTS]),
            f"… and {len(alerts) - MOST_ALERTS:,} more" if len(alerts) > MOST_ALERTS else "",
            labelled("Left out by the sender:", body.line("truncatedAlerts") if body["truncatedAlerts"] else ""),
            alerts[0].link("panelURL", "dashboardURL"),
            alerts[0].link("generatorURL") or body.link("externalURL"),
        ]
        fingerprint = alerts[0].line("fingerprint") if len(alerts) == 1 else ""
        meta = {"alertname": names, "severity": severity, "fingerprint": fingerprint}
        title = words(f"{status.capitalize()}:", names or "alert", bracketed(severity))
        # Each notification is the whole state of its group.
        group = body.text("groupKey") or sorted(json.dumps(each["labels"].value, sort_keys=True) for each in alerts)
        cause = f"{common.get('alertname', '')} {group}"
        return Summary(title, lines, event=status, meta=meta, failed=status == "firing", cause=cause)


class Grafana(Alertmanager):
    label = "Grafana"
    options = ("header", "timestamp_header")
    steps = """\
Open Alerting > Contact points, and add one with the Webhook integration:
  URL:                     {url}
  HMAC Signature, Secret:  {secret}
A Grafana without that option takes the secret as "Authorization Header - Credentials"."""

    def __init__(self, route: RouteOptions) -> None:
        super().__init__(route)
        self._header = route.header or "X-Grafana-Alerting-Signature"
        self.proof_headers = (self._header, "Authorization")

    def verify(self, delivery: Delivery, secret: str) -> bool:
        if not (signature := delivery.header(self._header)):
            return delivery.has_token(secret)
        if not self.route.timestamp_header:
            return delivery.is_signed(secret, signature)
        delivery.check_age(timestamp := delivery.header(self.route.timestamp_header))
        return delivery.is_signed(secret, signature, before=f"{timestamp}:")


def _status(alert: Fields, body: Fields) -> str:
    return "resolved" if (alert.line("status") or body.line("status")) == "resolved" else "firing"


def _rank(alert: Fields) -> int:
    return _RANKS.get(alert.line("labels.severity").lower().replace("-", ""), _RANKS[_UNKNOWN])


def _legacy(body: Fields, status: str) -> Summary:
    name, severity = body.line("ruleName"), body.line("tags.severity")
    matches = (f"{each.line('metric')}={each.line('value')}" for each in body["evalMatches"])
    lines = [
        body.quote("message"),
        labelled("Labels:", _listed(dict(_pairs(body["tags"])))),
        labelled("Values:", listed(matches, MOST_LABELS)),
        body.link("ruleUrl"),
    ]
    title = words(f"{status.replace('_', ' ').capitalize() or 'Alert'}:", name, bracketed(severity))
    cause = "" if status in ("paused", "pending") else words("rule", body.line("ruleId"), name)
    return Summary(title, lines, meta={"alertname": name, "severity": severity}, cause=cause)


def _name(alert: Fields) -> str:
    return alert.line("labels.alertname")


def _pairs(table: Fields) -> list[tuple[str, str]]:
    return [(key, value.line()) for key, value in table.items()]


def _listed(pairs: dict[str, str]) -> str:
    """The name and the severity go first, so that a long list does not lose them."""
    keys = sorted(pairs, key=lambda key: key not in ("alertname", "severity"))
    return listed((f"{key}={pairs[key]}" for key in keys), MOST_LABELS)


def _annotations(own: Fields, common: Fields) -> list[str]:
    shared = {key: value.value for key, value in common.items()}
    lines = [
        labelled(f"{key}:", value.line(most=LONGEST_LINK))
        for key, value in own.items()
        if shared.get(key) != value.value
    ]
    return some(list(filter(None, lines)), MOST_LABELS)


def _alert(alert: Fields, body: Fields, common: dict[str, str]) -> str:
    """Only what sets it apart from its group."""
    labels = {key: value for key, value in _pairs(alert["labels"]) if common.get(key) != value}
    began = alert.line("startsAt")
    head = words("-", _status(alert, body), _listed(labels), began and f"(began {began})")
    # Grafana's `values` lacks the series that were measured, and older versions lack `values`.
    measured = alert.line("valueString", most=LONGEST_LINK)
    details = [
        *_annotations(alert["annotations"], body["commonAnnotations"]),
        labelled("values:", _listed(dict(_pairs(alert["values"])))),
        labelled("measured:", measured if not alert["values"] or _NAMES_A_SERIES.search(measured) else ""),
    ]
    return "\n  ".join([head, *filter(None, details)])
