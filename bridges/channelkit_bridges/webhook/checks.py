"""Checks the webhook bridge's port and settings for `channelkit doctor`.

`channelkit setup` also runs the checks for the route that it has saved.
"""

from collections.abc import Iterator, Mapping

from channelkit import Bridge, ChannelError, Finding, load_bridge
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.webhook.settings import Route, WebhookSettings

SHORTEST_SAFE_SECRET = 16
NOT_YET_ISSUED = "not-yet-issued-"
"""The prefix of the random secret that a route has until the user enters the one that the service issued."""
_USE_A_LONGER_ONE = f"Use at least {SHORTEST_SAFE_SECRET} random characters."


async def all_findings(bridge: Bridge, settings: WebhookSettings) -> list[Finding]:
    """Returns the findings about the port, the senders, the listening address and each route."""
    found = [await _port_finding(bridge, settings), *_sender_findings(settings)]
    if not is_loopback(settings.host):
        text = f"it listens on {settings.host or 'every address'} without TLS, so tokens cross the network unencrypted"
        found.append(Finding("warning", text, "Listen on 127.0.0.1, behind a tunnel or a TLS proxy."))
    for name, route in settings.routes.items():
        problems = list(route_findings(name, route, bridge.env))
        found += problems or [Finding("ok", f"/{name} takes the alerts of the provider {route.provider}")]
    return found


def route_findings(name: str, route: Route, env: Mapping[str, str]) -> Iterator[Finding]:
    """Yields a warning or a problem for each thing that is wrong with a route."""
    if route.secrets[0].startswith(NOT_YET_ISSUED):
        remedy = f"Run `channelkit setup webhook --route {name} --secret SECRET`."
        yield Finding(
            "problem", f"the route {name} refuses every delivery until it has {route.provider}'s secret", remedy
        )
    if min(map(len, route.secrets)) < SHORTEST_SAFE_SECRET:
        yield Finding("warning", f"the route {name} has a secret short enough to guess", _USE_A_LONGER_ONE)
    if route.authors and not route.load_provider().knows_authors:
        text = f"the route {name} has authors, but {route.provider} events do not name an author"
        yield Finding("warning", text, "Remove the authors key.")
    bridge = route.reply_bridge
    if bridge:
        try:
            load_bridge(bridge, env)
        except ChannelError as error:
            remedy = "Correct reply_to, or set that bridge up."
            yield Finding("problem", f"the route {name} cannot answer in {route.reply_to}: {error}", remedy)


def _sender_findings(settings: WebhookSettings) -> Iterator[Finding]:
    if settings.auth == "none":
        yield Finding(
            "warning", "any program on this machine can send events", 'Remove auth = "none" to ask for tokens.'
        )
        return
    for name, sender in settings.senders.items():
        if len(sender.token.get_secret_value()) < SHORTEST_SAFE_SECRET:
            yield Finding("warning", f"the sender {name} has a token short enough to guess", _USE_A_LONGER_ONE)


async def _port_finding(bridge: Bridge, settings: WebhookSettings) -> Finding:
    from channelkit_bridges.port_check import port_finding

    return await port_finding(
        bridge,
        settings.url,
        healthy={"status": "ok"},
        text_if_ours=f"it answers at {settings.url}",
        remedy="End that program, or change webhook.port.",
    )
