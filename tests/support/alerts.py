"""Made-up webhook bodies about things that fail and recover. The benchmarks use them too."""

from datetime import UTC, datetime, timedelta

BEGAN = datetime(2026, 3, 1, 21, 10, 4, tzinfo=UTC)


def at(minutes):
    return (BEGAN + timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%S.123456789Z")


def alert(status="firing", name="DatabaseDown", *, began=0, ended=None, severity="critical", **labels):
    """One alert of an Alertmanager group. Its times are minutes after `BEGAN`."""
    return {
        "status": status,
        "labels": {"alertname": name, "severity": severity, **labels},
        "annotations": {"summary": "No connections are accepted"},
        "startsAt": at(began),
        "endsAt": at(began + 0.5 if ended is None else ended) if status == "resolved" else "0001-01-01T00:00:00Z",
        "generatorURL": "https://prometheus.example/graph",
    }


def group(*alerts, **keys):
    """What Alertmanager posts for these alerts, if it groups them by name."""
    name = alerts[0]["labels"]["alertname"]
    common = dict(set.intersection(*(set(each["labels"].items()) for each in alerts)))
    return {
        "status": "firing" if any(each["status"] == "firing" for each in alerts) else "resolved",
        "groupKey": f'{{}}:{{alertname="{name}"}}',
        "groupLabels": {"alertname": name},
        "commonLabels": common,
        "externalURL": "http://alertmanager-0.example",
        "truncatedAlerts": 0,
        "alerts": list(alerts),
        **keys,
    }


def firing(name="DatabaseDown", **fields):
    return group(alert("firing", name, **fields))


def resolved(name="DatabaseDown", **fields):
    return group(alert("resolved", name, **fields))


def run(number, conclusion, **keys):
    """What GitHub posts when a run of the workflow CI has ended on main."""
    repository = {"full_name": "acme/api"}
    fields = {
        "id": number,
        "workflow_id": 7,
        "name": "CI",
        "event": "push",
        "run_attempt": 1,
        "conclusion": conclusion,
        "head_branch": "main",
        "head_sha": f"{number:07}" + "a" * 33,
        "head_repository": repository,
        "html_url": f"https://github.example/acme/api/actions/runs/{number}",
    }
    return {"action": "completed", "workflow_run": fields | keys, "repository": repository}
