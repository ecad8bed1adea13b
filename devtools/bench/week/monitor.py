"""Plays an Alertmanager that groups alerts by name. Like the real one, it lists the whole group in every webhook."""

from collections import defaultdict
from typing import Any

from devtools.bench.week.world import World
from tests.support.alerts import group

ALERTS = {
    "DatabaseDown": ("critical", "No connections are accepted"),
    "DiskFull": ("warning", "Less than 5% of the disk is free"),
    "CheckoutSlow": ("warning", "Checkout takes over 2 s"),
    "SearchSlow": ("warning", "Search takes over 2 s"),
    "QueueSlow": ("warning", "Jobs wait for over a minute"),
    "PaymentsDown": ("critical", "Every payment is refused"),
    "LoginDown": ("critical", "Nobody can sign in"),
    "ReplicaSlow": ("warning", "The replica is 10 minutes behind"),
}
"""The severity and the summary of each alert, by its name."""
STORM = "DatabaseDown", "DiskFull", "CheckoutSlow", "SearchSlow"
KNOWN_TO_BE_HARMLESS = "ReplicaSlow"


class Monitor:
    def __init__(self, world: World) -> None:
        self._world = world
        self._firing: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)

    async def fire(self, name: str, instance: str) -> None:
        severity, summary = ALERTS[name]
        alert = {
            "status": "firing",
            "labels": {"alertname": name, "severity": severity, "instance": instance},
            "annotations": {"summary": summary},
            "startsAt": self._world.timestamp(),
            "endsAt": "0001-01-01T00:00:00Z",
            "generatorURL": "https://prometheus.example/graph",
        }
        self._firing[name].append(alert)
        await self.remind(name)

    async def remind(self, name: str) -> None:
        await self._post(name, self._firing[name])

    async def resolve(self, name: str) -> None:
        ending = {"status": "resolved", "endsAt": self._world.timestamp()}
        await self._post(name, [each | ending for each in self._firing.pop(name)])

    async def _post(self, name: str, alerts: list[dict[str, Any]]) -> None:
        _, summary = ALERTS[name]
        await self._world.post("alerts", group(*alerts, version="4", commonAnnotations={"summary": summary}))
