"""Implements `channelkit setup fakechat`, and this bridge's checks in `channelkit doctor`.

Both run in the command's own process, where the bridge has its settings but no hub.
"""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from channelkit import Finding, Guide
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.fakechat.credentials import PRINTED_LINK_S
from channelkit_bridges.fakechat.settings import PORT_VARIABLE, FakechatSettings

if TYPE_CHECKING:
    from channelkit_bridges.fakechat import FakechatBridge

SHORTEST_SAFE_TOKEN = 16

_PLAIN_HTTP = (
    "the page is reached over plain HTTP, so anyone who can read that network's traffic can approve tool calls"
)
_USE_TLS = "Use it only on an encrypted network such as a VPN, or put a TLS proxy in front of it."


def run_setup(bridge: "FakechatBridge", guide: Guide) -> None:
    """Asks how other devices reach the page, saves the answers, and prints sign-in links and any warnings."""
    guide.say(
        "The page already works on this machine. To use it from a phone, you need a TLS proxy or a private network."
    )
    guide.save_settings({"origin": guide.ask("origin", bridge.settings.origin) or None})
    # A plain HTTP origin suggests that there is no proxy, so the page itself has to listen on that network.
    host = guide.ask("host", bridge.settings.host) if _is_plain_http(bridge.settings) else guide.given("host")
    if host and host != bridge.settings.host:
        guide.save_settings({"host": host})
    guide.say(f"\nOn this machine, open this link while channelkit is running:\n  {bridge.link(bridge.url)}")
    origin = bridge.settings.origin
    if origin:
        guide.say(f"\nMake sure that requests to {origin} reach {bridge.url}, then scan this with your phone:")
        guide.show_qr(bridge.link(origin))
    guide.say(
        f"\nEach link signs one browser in. It works once, within {PRINTED_LINK_S // 3600} hours. "
        "`channelkit open` makes a new one.\n"
        "Whoever uses a link can chat and approve tool calls, so keep it to yourself."
    )
    for finding in _security_warnings(bridge.settings):
        guide.say(f"Warning: {finding.text}. {finding.remedy}")


async def run_checks(bridge: "FakechatBridge") -> list[Finding]:
    return [await _check_port(bridge), *_security_warnings(bridge.settings)]


def _is_plain_http(settings: FakechatSettings) -> bool:
    """Returns whether the origin sends traffic over a network without TLS."""
    host = urlsplit(settings.origin).hostname or ""
    return settings.origin.startswith("http:") and not is_loopback(host) and not host.endswith(".localhost")


def _security_warnings(settings: FakechatSettings) -> list[Finding]:
    warnings = []
    if _is_plain_http(settings):
        warnings.append(Finding("warning", _PLAIN_HTTP, _USE_TLS))
    elif not is_loopback(settings.host):
        warnings.append(
            Finding("warning", f"the page listens on {settings.host or 'every address'} without TLS", _USE_TLS)
        )
    if settings.token and len(settings.plain_token) < SHORTEST_SAFE_TOKEN:
        remedy = "Run `channelkit access fakechat rotate`."
        warnings.append(Finding("warning", "the token is short enough to guess", remedy))
    return warnings


async def _check_port(bridge: "FakechatBridge") -> Finding:
    """Returns whether the page's port is free, is serving this page, or has been taken by another program."""
    from channelkit_bridges.fakechat.routes import HEALTHY
    from channelkit_bridges.port_check import port_finding

    return await port_finding(
        bridge,
        bridge.url,
        healthy=HEALTHY,
        text_if_ours=f"the page is at {bridge.url}; `channelkit open` opens it",
        remedy=(
            "Stop that program, which may be the official fakechat plugin, "
            f"or change {bridge.name}.port or {PORT_VARIABLE}."
        ),
    )
