"""Proxy settings from a bridge's environment, which is not the hub process's own."""

import urllib.request
from collections.abc import Mapping
from urllib.parse import urlsplit


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """The proxy for an HTTP or WebSocket address under `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`."""

    def variable(name: str) -> str:
        return env.get(name) or env.get(name.upper(), "")

    address = urlsplit(url)
    if urllib.request.proxy_bypass_environment(address.netloc, {"no": variable("no_proxy")}):  # type: ignore[attr-defined]
        return None
    proxy = variable("https_proxy" if address.scheme in ("https", "wss") else "http_proxy") or variable("all_proxy")
    if not proxy:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
