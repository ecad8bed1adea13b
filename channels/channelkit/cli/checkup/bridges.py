"""`doctor`'s checks of one bridge: its settings, its state in the hub, its own checks, and who may use it."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from typing import Any

from channelkit.access import gate
from channelkit.access.access_file import AccessFile
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.bridge import Bridge
from channelkit.api.errors import ChannelError
from channelkit.api.guide import Finding
from channelkit.api.redaction import explain
from channelkit.cli.checkup import official_plugins
from channelkit.clock import Clock
from channelkit.config import registry
from channelkit.config.config_file import ConfigFile

CHECK_TIMEOUT_S = 20


async def examine(name: str, config_file: ConfigFile, running: Mapping[str, Any] | None) -> list[Finding]:
    """Returns the findings for a bridge. `running` is its entry in the hub's status, if a hub has it."""
    setup = f"Run `channelkit setup {name}`"
    findings = []
    if running and running["state"] in ("failed", "degraded"):
        findings.append(
            Finding(
                "problem", f"{running['state']}: {running['detail']}", f"Correct that. {setup} if you are not sure how"
            )
        )
    elif running:
        findings.append(Finding("ok", f"{running['state']} {running['detail']}".strip()))
    # If the bridge runs in the hub, a failure here may only mean that a session gave it a token which this shell lacks.
    hub_knows_better = bool(running and running["state"] == "running")
    try:
        bridge = registry.bind(registry.create(name, config_file), config_file, os.environ)
    except ChannelError as error:
        return [*findings, Finding("warning" if hub_knows_better else "problem", explain(error), setup)]
    if not hub_knows_better or all(bridge.env.get(variable) for variable in bridge.credentials):
        findings += await _own_checks(bridge, setup)
    return [*findings, *_access(bridge, config_file), *official_plugins.differences(bridge, os.environ)]


async def _own_checks(bridge: Bridge, setup: str) -> list[Finding]:
    try:
        async with asyncio.timeout(CHECK_TIMEOUT_S):
            return list(await bridge.check())
    except TimeoutError:
        return [
            Finding("problem", f"its checks got no answer in {CHECK_TIMEOUT_S} s", "Check the network, and any proxy")
        ]
    except Exception as error:
        return [Finding("problem", explain(error), setup)]


def handle_outside_the_hub(bridge: Bridge, config_file: ConfigFile) -> BridgeHandle:
    """Returns a handle with which the gate can be asked about a bridge that has its settings, but is not running."""
    handle = BridgeHandle(bridge.name, config_file, os.environ, Clock())
    handle.loaded = bridge
    handle.has_settings = True
    handle.access = AccessFile(bridge.name, os.environ) if bridge.access_file else None
    return handle


def _access(bridge: Bridge, config_file: ConfigFile) -> Iterator[Finding]:
    """Checks that somebody may chat, and somebody may approve, by the same gate that the hub uses."""
    if bridge.first_settings():
        yield Finding("ok", "its first start creates its credentials")
        return
    handle = handle_outside_the_hub(bridge, config_file)
    policy = handle.policy()
    command = f"channelkit access {bridge.name}"
    if handle.access and handle.access.problem:
        yield Finding(
            "problem",
            handle.access.problem,
            "Correct the file by hand. channelkit never rewrites it while it has a mistake",
        )
        return
    if handle.access and not bridge.trusted_senders():
        if policy.dm_policy == "disabled":
            yield Finding("problem", "the policy is `disabled`, so nobody gets in", f"{command} policy allowlist")
        elif not policy.allow_from and not any(rules.allow_from for rules in policy.groups.values()):
            yield Finding(
                "problem", "nobody is allowlisted", f"Run `channelkit setup {bridge.name}`, or `{command} allow ID`"
            )
    if not bridge.can_approve():
        return
    approvers = gate.approvers(handle)
    for barred in set(bridge.approvers()) - set(approvers):
        yield Finding(
            "problem",
            f"the approver {barred} is not admitted, and so gets no prompts",
            f"{command} approver add {barred}",
        )
    if approvers:
        yield Finding("ok", f"approvers: {', '.join(approvers)}")
    else:
        yield Finding("warning", "there is no approver, so no prompt is sent here", f"{command} approver add ID")
