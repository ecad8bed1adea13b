"""Finds the provider for a webhook route, and exports the classes that are needed to write a new one.

A provider verifies and summarises the webhooks of one service, such as GitHub. The built-in ones are the modules of
this package. Another package can add one through an entry point, as docs/reference/providers.md shows.
"""

import pkgutil
from difflib import get_close_matches
from functools import cache
from importlib.metadata import entry_points

from channelkit import Part, Report
from channelkit_bridges.webhook.providers.base import Author, Delivery, Provider, RouteOptions, Summary, Unverified
from channelkit_bridges.webhook.providers.fields import Fields

__all__ = ["Author", "Delivery", "Fields", "Part", "Provider", "Report", "RouteOptions", "Summary", "Unverified"]

GROUP = "channelkit.webhook_providers"
"""The entry point group in which other packages declare their providers."""
BUILT_IN = {
    "github": "github:GitHub",
    "gitlab": "gitlab:GitLab",
    "gitea": "gitea:Gitea",
    "forgejo": "gitea:Forgejo",
    "alertmanager": "alertmanager:Alertmanager",
    "grafana": "alertmanager:Grafana",
    "sentry": "sentry:Sentry",
    "pagerduty": "pagerduty:PagerDuty",
    "buildkite": "buildkite:Buildkite",
    "circleci": "circleci:CircleCI",
    "standard": "standard:StandardWebhooks",
    "cloudevents": "cloudevents:CloudEvents",
    "token": "token:Token",
    "hmac": "generic_hmac:GenericHmac",
}
"""Maps each built-in provider's name to its module in this package and its class."""


@cache
def find(name: str) -> type[Provider]:
    """Returns the provider class with this name, or raises `ValueError` if there is none or it cannot be loaded.

    It imports only that provider. An entry point cannot replace a built-in one.
    """
    if name in BUILT_IN:
        target = f"{__name__}.{BUILT_IN[name]}"
    else:
        added = {point.name: point.value for point in entry_points(group=GROUP)}
        if name not in added:
            names = [*BUILT_IN, *added]
            guess = get_close_matches(name.lower(), names, n=1)
            hint = f"did you mean {guess[0]!r}?" if guess else f"choose from {', '.join(names)}"
            raise ValueError(f"there is no provider named {name!r}; {hint}")
        target = added[name]
    try:
        found = pkgutil.resolve_name(target)
    except Exception as error:
        raise ValueError(f"{target} could not be loaded: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Provider)):
        raise ValueError(f"{target} is not a subclass of Provider")
    return found
