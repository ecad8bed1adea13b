"""The services that a route can listen to, and what it takes to add one."""

import pkgutil
from difflib import get_close_matches
from functools import cache
from importlib.metadata import entry_points

from channelkit_bridges.webhook.providers.base import Author, Delivery, Provider, RouteOptions, Summary, Unverified
from channelkit_bridges.webhook.providers.fields import Fields

__all__ = ["Author", "Delivery", "Fields", "Provider", "RouteOptions", "Summary", "Unverified"]

GROUP = "channelkit.webhook_providers"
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
    "hmac": "generic_hmac:GenericHmac",
}


@cache
def find(name: str) -> type[Provider]:
    """Imports only the one asked for. A built-in name cannot be taken over. Raises `ValueError`."""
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
