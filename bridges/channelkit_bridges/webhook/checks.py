"""What `doctor` says about the webhook bridge."""

from collections.abc import Iterator, Mapping

from channelkit import Bridge, ChannelError, Finding, load_bridge
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.webhook.settings import Route, WebhookSettings

SHORTEST_SAFE_SECRET = 16
# Starts the random secret that a route has until the service has issued its own.
NOT_YET_ISSUED = "not-yet-issued-"
_LONGER = f"Use at least {SHORTEST_SAFE_SECRET} random characters."


async def findings(bridge: Bridge, settings: WebhookSettings) -> list[Finding]:
    found = [await _port(bridge, settings), *_sender_findings(settings)]
    if not is_loopback(settings.host):
        text = f"it listens on {settings.host or 'every address'} without TLS, so tokens cross the network as they are"
        found.append(Finding("warning", text, "Listen on 127.0.0.1, behind a tunnel or a TLS proxy."))
    for name, route in settings.routes.items():
        found += list(route_findings(name, route, bridge.env)) or [
            Finding("ok", f"/{name} listens to {route.provider}")
        ]
    return found


def route_findings(name: str, route: Route, env: Mapping[str, str]) -> Iterator[Finding]:
    if route.secrets[0].startswith(NOT_YET_ISSUED):
        remedy = f"Run `channelkit setup webhook --route {name} --secret SECRET`."
        yield Finding(
            "problem", f"the route {name} refuses every delivery until it has {route.provider}'s secret", remedy
        )
    if min(map(len, route.secrets)) < SHORTEST_SAFE_SECRET:
        yield Finding("warning", f"the route {name} has a secret short enough to guess", _LONGER)
    if route.authors and not route.load_provider().knows_authors:
        yield Finding("warning", f"the route {name} has authors, which {route.provider} events lack", "Remove the key.")
    if route.notify == "always" and not route.reply_to:
        yield Finding("warning", f"the route {name} has notify, but no chat to notify", "Add reply_to.")
    if bridge := route.reply_bridge:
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
            yield Finding("warning", f"the sender {name} has a token short enough to guess", _LONGER)


async def _port(bridge: Bridge, settings: WebhookSettings) -> Finding:
    from channelkit_bridges.port_check import port_finding

    return await port_finding(
        bridge,
        settings.url,
        healthy={"status": "ok"},
        text_if_ours=f"it answers at {settings.url}",
        remedy="End it, or change webhook.port.",
    )
