"""Prometheus Alertmanager, and Grafana, which sends the same layout."""

import hashlib
import json
from collections import Counter
from typing import TYPE_CHECKING

from channelkit_bridges.webhook.providers.base import Delivery, Provider, Summary
from channelkit_bridges.webhook.providers.fields import LONGEST_LINK, Fields, labelled, some, words

if TYPE_CHECKING:
    from channelkit_bridges.webhook.settings import Route

MOST_ALERTS = 8
MOST_LABELS = 15
MOST_NAMES = 3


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
        alerts = sorted(body["alerts"], key=lambda alert: _status(alert, body) != "firing")
        if not alerts:
            other, status = super().summarise(delivery, body), body.line("status")
            return Summary(other.title, other.lines, event=status, failed=status != "resolved")
        states = Counter(_status(alert, body) for alert in alerts)
        status = _status(alerts[0], body)
        names = ", ".join(some(list(dict.fromkeys(filter(None, map(_name, alerts)))), MOST_NAMES))
        severity = body.line("commonLabels.severity")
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
        critical = any(_status(each, body) == status and each.line("labels.severity") == "critical" for each in alerts)
        meta = {"alertname": names, "severity": severity or "critical" * critical, "fingerprint": fingerprint}
        title = words(f"{status.capitalize()}:", names or "alert", severity and f"({severity})")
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

    def __init__(self, route: "Route") -> None:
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


def _name(alert: Fields) -> str:
    return alert.line("labels.alertname")


def _pairs(table: Fields) -> list[tuple[str, str]]:
    return [(key, value.line()) for key, value in table.items()]


def _listed(pairs: dict[str, str]) -> str:
    return ", ".join(some([f"{key}={value}" for key, value in pairs.items()], MOST_LABELS))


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
    details = [
        *_annotations(alert["annotations"], body["commonAnnotations"]),
        labelled("values:", _listed(dict(_pairs(alert["values"])))),
    ]
    return "\n  ".join([head, *filter(None, details)])
