"""`channelkit setup fakechat`, and the checks of `channelkit doctor`."""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from channelkit import Finding, Guide
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.fakechat.credentials import PRINTED_LINK_S
from channelkit_bridges.fakechat.settings import PORT_VARIABLE, FakechatSettings

if TYPE_CHECKING:
    from channelkit_bridges.fakechat import FakechatBridge

SHORTEST_GOOD_TOKEN = 16

_IN_THE_CLEAR = "the page is reached over plain HTTP, so anyone who can read that network's traffic can approve"
_USE_TLS = "Use it only on an encrypted network such as a VPN, or put a TLS proxy in front."


def set_up(bridge: "FakechatBridge", guide: Guide) -> None:
    guide.say(
        "The page works on this machine as it is. A phone needs a TLS proxy in front of it, or a private network."
    )
    guide.save_settings({"origin": guide.ask("origin", bridge.settings.origin) or None})
    host = guide.ask("host", bridge.settings.host) if _is_plain_http(bridge.settings) else guide.given("host")
    if host and host != bridge.settings.host:
        guide.save_settings({"host": host})
    guide.say(f"\nOn this machine, while channelkit runs:\n  {bridge.link(bridge.url)}")
    if origin := bridge.settings.origin:
        guide.say(f"\nHave {origin} lead to {bridge.url}, then scan this with your phone:")
        guide.show_qr(bridge.link(origin))
    guide.say(
        f"\nA link signs one browser in, within {PRINTED_LINK_S // 3600} hours. `channelkit open` makes a new one.\n"
        "Whoever uses it can chat and approve tool calls, so keep it to yourself."
    )
    for finding in _risks(bridge.settings):
        guide.say(f"Warning: {finding.text}. {finding.remedy}")


async def findings(bridge: "FakechatBridge") -> list[Finding]:
    return [await _port(bridge), *_risks(bridge.settings)]


def _is_plain_http(settings: FakechatSettings) -> bool:
    host = urlsplit(settings.origin).hostname or ""
    return settings.origin.startswith("http:") and not is_loopback(host) and not host.endswith(".localhost")


def _risks(settings: FakechatSettings) -> list[Finding]:
    risks = []
    if _is_plain_http(settings):
        risks.append(Finding("warning", _IN_THE_CLEAR, _USE_TLS))
    elif not is_loopback(settings.host):
        risks.append(
            Finding("warning", f"the page listens on {settings.host or 'every address'} without TLS", _USE_TLS)
        )
    if settings.token and len(settings.plain_token) < SHORTEST_GOOD_TOKEN:
        remedy = "Run `channelkit access fakechat rotate`."
        risks.append(Finding("warning", "the token is short enough to guess", remedy))
    return risks


async def _port(bridge: "FakechatBridge") -> Finding:
    from channelkit_bridges.fakechat.app import HEALTHY
    from channelkit_bridges.port_check import port_finding

    return await port_finding(
        bridge,
        bridge.url,
        healthy=HEALTHY,
        text_if_ours=f"the page is at {bridge.url}; `channelkit open` opens it",
        remedy=f"End it (it may be the official fakechat plugin), or change {bridge.name}.port or {PORT_VARIABLE}.",
    )
