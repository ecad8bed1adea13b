"""Finds out which program is listening on a bridge's port. The bridges that listen use it for `channelkit doctor`."""

import asyncio
from collections.abc import Mapping

import aiohttp

from channelkit import Bridge, ChannelError, Finding, bridge_status

PROBE_TIMEOUT_S = 3


async def port_finding(
    bridge: Bridge, url: str, *, healthy: Mapping[str, str], text_if_ours: str, remedy: str
) -> Finding:
    """Returns a finding that says whether the port is free, is held by our own hub, or is held by another program.

    `url` is what the bridge's `connect` returns, and `healthy` is the JSON that the bridge answers at `/healthz`. The
    request carries no token, since it is not yet known who is listening. Every hub gives the same answer, so the hub of
    this state folder is then asked, over its private socket, whether the port is its own.
    """
    port = url.rpartition(":")[2]
    try:
        answer = await _get_health(url)
    except aiohttp.ClientConnectorError:
        return Finding("ok", f"port {port} is free")
    except (aiohttp.ClientError, TimeoutError, ValueError):
        answer = None
    if answer != healthy:
        return Finding("problem", f"another program has port {port}", remedy)
    try:
        state, detail = await asyncio.to_thread(bridge_status, bridge.name, bridge.env)
    except ChannelError as error:
        return Finding("warning", f"it is not known which hub has port {port}: {error}")
    # The detail of a running bridge is its URL. A degraded bridge still listens, but its detail describes its problem,
    # so the URL cannot be compared.
    if state == "degraded" or (state, detail) == ("running", url):
        return Finding("ok", text_if_ours)
    text = f"another program has port {port}, and it answers like the hub of another state folder"
    return Finding("problem", text, f"{remedy} To end a hub, run `channelkit stop` with its CHANNELKIT_HOME.")


async def _get_health(url: str) -> object:
    timeout = aiohttp.ClientTimeout(PROBE_TIMEOUT_S)
    async with aiohttp.request("GET", f"{url}/healthz", timeout=timeout, allow_redirects=False) as response:
        return await response.json()
