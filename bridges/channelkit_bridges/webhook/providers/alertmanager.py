"""The webhook providers for Prometheus Alertmanager and for Grafana, whose bodies have the same layout.

One webhook reports a group of alerts. Its summary gives what they have in common once, and then the worst alerts.
"""

import json
import re
from collections import Counter
from dataclasses import replace

from channelkit import Part, Report, severity_rank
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
# Grafana's legacy alerting sends `state` in place of `status`. This maps its states to Alertmanager's statuses.
_LEGACY_STATES = {"alerting": "firing", "ok": "resolved"}
_NOT_FAILURES = ("resolved", "paused", "pending")
_NAMES_A_SERIES = re.compile("metric=|labels={[^}]")
"""Matches a `valueString` from Grafana that says which series was measured."""


class Alertmanager(Provider):
    """Alertmanager signs nothing. It sends the route's secret as a bearer token or as a Basic password."""

    label = "Alertmanager"
    proof_headers: tuple[str, ...] = ("Authorization",)
    takes_password = True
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
        """Returns no ID for a group of alerts, since Alertmanager sends none. The hub tells a reminder by its state."""
        # A body with no alerts is never taken for a duplicate if it came with a token. A signed one is.
        return () if body["alerts"] or delivery.header("Authorization") else (delivery.fingerprint,)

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
        link = alerts[0].link("panelURL", "dashboardURL", "generatorURL")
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
        report = Report(
            _parts(alerts, body, names, delivery.now),
            name=names or "An alert",
            detail=body.line("commonAnnotations.summary")
            or alerts[0].line("annotations.summary", "annotations.description"),
            link=link,
            reminds=True,
        )
        cause = _cause(body, alerts[0])
        return Summary(title, lines, event=status, meta=meta, failed=status == "firing", cause=cause, report=report)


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
    return severity_rank(alert.line("labels.severity"))


def _cause(body: Fields, first: Fields) -> str:
    """Returns a key that is the same for every webhook about one group of alerts, whichever alerts are in it now.

    It leaves out `externalURL`, which differs between the members of a cluster.
    """
    mixes_names = "groupLabels" in body and "groupLabels.alertname" not in body
    name = "" if mixes_names else _alert_name(first)
    return f"{name} {body.text('groupKey') or json.dumps(body['groupLabels'].value, sort_keys=True)}"


def _parts(alerts: list[Fields], body: Fields, name: str, now: float) -> tuple[Part, ...]:
    """Returns a part for each set of labels. The alerts must be sorted with those that are firing first."""
    listed = alerts[: Report.MOST_PARTS - 1]
    parts = []
    for alert in listed:
        labels = {key: value for key, value in _pairs(alert["labels"]) if key != "severity"}
        if labels.get("alertname") == name:
            del labels["alertname"]
        began = alert.time("startsAt")
        is_firing = _status(alert, body) == "firing"
        part = Part(
            is_firing,
            json.dumps(alert["labels"].value, sort_keys=True) if alert["labels"] else alert.line("fingerprint"),
            label=_label_list(labels),
            severity=alert.line("labels.severity"),
            # A recovery that gives no end is ordered by its arrival, after anything else with the same start.
            order=(began, 0 if is_firing else alert.time("endsAt") or now),
            since=began,
        )
        parts.append(part)
    # Some of the alerts that were left out may be firing, so the group cannot be resolved until none is left out.
    has_more = bool(body["truncatedAlerts"]) or len(alerts) > len(listed)
    rest_may_fire = has_more and (body.line("status") == "firing" or parts[-1].failing)
    return *parts, Part(rest_may_fire, "left out", label="more, which the alert left out", severity=parts[0].severity)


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
    # `no_data` counts as a failure, so that it cannot end one.
    parts = (Part(status != "resolved"),) if cause else ()
    report = Report(parts, name=name, detail=body.line("message"), link=body.link("ruleUrl"))
    return Summary(title, lines, meta={"alertname": name, "severity": severity}, cause=cause, report=report)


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
