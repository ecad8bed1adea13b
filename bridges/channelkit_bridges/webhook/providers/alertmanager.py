"""The webhook providers for Prometheus Alertmanager and for Grafana, whose bodies have the same layout.

One webhook reports a group of alerts. Its summary gives what they have in common once, and then the worst alerts.
"""

import hashlib
import json
import re
from collections import Counter
from dataclasses import replace

from channelkit_bridges.webhook.providers.base import Delivery, Provider, RouteOptions, Summary
from channelkit_bridges.webhook.providers.fields import (
    LONGEST_LINK,
    Fields,
    at_most,
    bracketed,
    comma_list,
    join_words,
    labelled,
)

# These limit how many alerts, labels or annotations, and alert names a summary lists.
MOST_ALERTS = 8
MOST_LABELS = 15
MOST_NAMES = 3
_UNKNOWN = ""
# Each row holds synonyms, and the worst come first. Severity names are only a convention, so one that is not listed
# ranks as `_UNKNOWN`, ahead of the harmless ones.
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
# Grafana's legacy alerting sends `state` in place of `status`. This maps its states to Alertmanager's statuses.
_LEGACY_STATES = {"alerting": "firing", "ok": "resolved"}
_NOT_FAILURES = ("resolved", "paused", "pending")
_NAMES_A_SERIES = re.compile("metric=|labels={[^}]")
"""Matches a `valueString` from Grafana that says which series was measured."""


class Alertmanager(Provider):
    """Alertmanager signs nothing. It sends the route's secret as a bearer token or as a Basic password."""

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
        """Returns a hash of the alerts, their states and their start times, since Alertmanager sends no delivery ID.

        A reminder about the same alerts has the same hash, and so counts as a duplicate.
        """
        occurrences = sorted(
            json.dumps(
                [each.text("fingerprint"), each["labels"].value, _status(each, body), each.text("startsAt")],
                sort_keys=True,
            )
            for each in body["alerts"]
        )
        if not occurrences:
            # With no alerts to compare, a body that came with a token is never taken for a duplicate. A signed one is.
            return () if delivery.header("Authorization") else (delivery.fingerprint,)
        return (hashlib.sha256(json.dumps([occurrences, body.line("truncatedAlerts")]).encode()).hexdigest(),)

    def summarise(self, delivery: Delivery, body: Fields) -> Summary:
        alerts = sorted(body["alerts"], key=lambda alert: (_status(alert, body) != "firing", _rank(alert)))
        if not alerts:
            status = body.line("status") or _LEGACY_STATES.get(body.line("state"), body.line("state"))
            other = _summarise_legacy_alert(body, status) if "ruleName" in body else super().summarise(delivery, body)
            return replace(other, event=status, failed=status not in _NOT_FAILURES)
        states = Counter(_status(alert, body) for alert in alerts)
        status = _status(alerts[0], body)
        distinct_names = list(dict.fromkeys(filter(None, map(_alert_name, alerts))))
        names = ", ".join(at_most(distinct_names, MOST_NAMES))
        severity = body.line("commonLabels.severity") or alerts[0].line("labels.severity")
        common = dict(_pairs(body["commonLabels"]))
        lines = [
            ", ".join(f"{count:,} {state}" for state, count in states.items()) if len(alerts) > 1 else "",
            labelled("Labels:", _label_list({key: value for key, value in common.items() if key != "alertname"})),
            *_annotations(body["commonAnnotations"], Fields(None)),
            *(_describe_alert(alert, body, common) for alert in alerts[:MOST_ALERTS]),
            f"… and {len(alerts) - MOST_ALERTS:,} more" if len(alerts) > MOST_ALERTS else "",
            labelled("Left out by the sender:", body.line("truncatedAlerts") if body["truncatedAlerts"] else ""),
            alerts[0].link("panelURL", "dashboardURL"),
            alerts[0].link("generatorURL") or body.link("externalURL"),
        ]
        fingerprint = alerts[0].line("fingerprint") if len(alerts) == 1 else ""
        meta = {"alertname": names, "severity": severity, "fingerprint": fingerprint}
        title = join_words(f"{status.capitalize()}:", names or "alert", bracketed(severity))
        # Each webhook gives the whole state of its group, so a newer one can replace earlier ones of the same group.
        group = body.text("groupKey") or sorted(json.dumps(each["labels"].value, sort_keys=True) for each in alerts)
        cause = f"{common.get('alertname', '')} {group}"
        return Summary(title, lines, event=status, meta=meta, failed=status == "firing", cause=cause)


class Grafana(Alertmanager):
    """Grafana signs the body with HMAC-SHA256 if it is set up to, and otherwise sends a token like Alertmanager."""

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
        signature = delivery.header(self._header)
        if not signature:
            return delivery.has_token(secret)
        if not self.route.timestamp_header:
            return delivery.is_signed(secret, signature)
        timestamp = delivery.header(self.route.timestamp_header)
        delivery.check_age(timestamp)
        return delivery.is_signed(secret, signature, before=f"{timestamp}:")


def _status(alert: Fields, body: Fields) -> str:
    """Returns "resolved" or "firing". An alert without a status of its own has that of the body."""
    return "resolved" if (alert.line("status") or body.line("status")) == "resolved" else "firing"


def _rank(alert: Fields) -> int:
    """Returns the rank of the alert's severity, where 0 is the worst."""
    return _RANKS.get(alert.line("labels.severity").lower().replace("-", ""), _RANKS[_UNKNOWN])


def _summarise_legacy_alert(body: Fields, status: str) -> Summary:
    """Summarises a webhook from Grafana's legacy alerting, which reports one rule and has no list of alerts."""
    name = body.line("ruleName")
    severity = body.line("tags.severity")
    matches = (f"{each.line('metric')}={each.line('value')}" for each in body["evalMatches"])
    lines = [
        body.quote("message"),
        labelled("Labels:", _label_list(dict(_pairs(body["tags"])))),
        labelled("Values:", comma_list(matches, MOST_LABELS)),
        body.link("ruleUrl"),
    ]
    title = join_words(f"{status.replace('_', ' ').capitalize() or 'Alert'}:", name, bracketed(severity))
    cause = "" if status in ("paused", "pending") else join_words("rule", body.line("ruleId"), name)
    return Summary(title, lines, meta={"alertname": name, "severity": severity}, cause=cause)


def _alert_name(alert: Fields) -> str:
    return alert.line("labels.alertname")


def _pairs(table: Fields) -> list[tuple[str, str]]:
    """Returns the keys and values of a JSON object, each as one short line."""
    return [(key, value.line()) for key, value in table.items()]


def _label_list(pairs: dict[str, str]) -> str:
    """Returns `key=value, ...`. The alert's name and severity come first, so that they survive if the list is cut."""
    keys = sorted(pairs, key=lambda key: key not in ("alertname", "severity"))
    return comma_list((f"{key}={pairs[key]}" for key in keys), MOST_LABELS)


def _annotations(own: Fields, common: Fields) -> list[str]:
    """Returns a line for each annotation in `own` that `common` does not have with the same value."""
    shared = {key: value.value for key, value in common.items()}
    lines = [
        labelled(f"{key}:", value.line(most=LONGEST_LINK))
        for key, value in own.items()
        if shared.get(key) != value.value
    ]
    return at_most(list(filter(None, lines)), MOST_LABELS)


def _describe_alert(alert: Fields, body: Fields, common: dict[str, str]) -> str:
    """Returns the lines for one alert. They leave out the labels and annotations that its whole group has."""
    labels = {key: value for key, value in _pairs(alert["labels"]) if common.get(key) != value}
    began = alert.line("startsAt")
    head = join_words("-", _status(alert, body), _label_list(labels), f"(began {began})" if began else "")
    # Grafana's `values` does not say which series were measured, and older versions do not send it. In those cases
    # `valueString` is shown.
    measured = alert.line("valueString", most=LONGEST_LINK)
    details = [
        *_annotations(alert["annotations"], body["commonAnnotations"]),
        labelled("values:", _label_list(dict(_pairs(alert["values"])))),
        labelled("measured:", measured if not alert["values"] or _NAMES_A_SERIES.search(measured) else ""),
    ]
    return "\n  ".join([head, *filter(None, details)])
