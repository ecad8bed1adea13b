"""The checks of the user's apps, for `doctor`, `setup` and `start`. They import each app, and call no handler."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from channelkit.api.app import App
from channelkit.api.bridge import Bridge
from channelkit.api.guide import Finding
from channelkit.apps import loading
from channelkit.apps.catalog import Catalog
from channelkit.apps.host import summary_of
from channelkit.cli.terminal import warn
from channelkit.config.config_file import ConfigFile
from channelkit.masking import masked

_RESTART = "Correct the app, run `channelkit stop`, and open a new session"


@cache
def _load_once(config_file: ConfigFile) -> tuple[list[App], list[str]]:
    """One command examines the apps several times, and an app that hangs would make it wait each time."""
    return loading.load_outside_the_hub(config_file)


def examine(config_file: ConfigFile, bridges: Sequence[Bridge] = ()) -> tuple[Catalog, list[Finding]]:
    """Returns what the apps' files now add, and a finding for each app."""
    apps, problems = _load_once(config_file)
    catalog = Catalog(apps, bridges)
    findings = [Finding("problem", masked(each), "Correct that, or take it out of `hub.apps`") for each in problems]
    for app in apps:
        clashes = [Finding("problem", each, _RESTART) for each in catalog.clashes.get(app, ())]
        findings += clashes or [Finding("ok", f"{app.name} loads; {summary_of(app)}")]
    return catalog, findings


def warn_of_problems(config_file: ConfigFile, bridges: Sequence[Bridge]) -> None:
    for finding in examine(config_file, bridges)[1]:
        if finding.level == "problem":
            warn(finding)


def findings(config_file: ConfigFile, status: Mapping[str, Any]) -> Iterator[Finding]:
    """Yields those findings, and whatever else has gone wrong with an app in the running hub."""
    found = examine(config_file)[1]
    yield from found
    for app in status.get("apps", ()):
        if app["state"] in ("failed", "degraded") and all(app["detail"] != each.text for each in found):
            yield Finding("problem", f"in the hub, {app['name']}: {app['detail']}", _RESTART)
