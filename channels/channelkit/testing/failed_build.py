"""The story that `channelkit demo` tells when it is given no arguments: a build fails, and one tap fixes it.

This module plays two parts. As the CI service, it posts the failure and the recovery to the hub's real webhook. As
Claude, it asks to edit a file, and answers the verdict. The project is made up, so no file is read or changed.
"""

import asyncio
import json
import secrets
import shlex
from typing import Any

import aiohttp

from channelkit.api.errors import ChannelError
from channelkit.approvals.prompts import ID_LETTERS
from channelkit.testing.host import FakeHost, Pushed
from channelkit.testing.waiting import free_port

PAGE_CHAT = "fakechat:web"
READING_S = 3
"""The pause before and after the recovery, in which the user can read what has just come."""

_FAILURE = {
    "title": "Build failed on main in acme/shop",
    "description": "test_discount: 10% off $80.00 gave $70.00, expected $72.00",
    "severity": "critical",
    "cause": "build of main",
    "status": "failed",
}
_RECOVERY = {"title": "Build passed on main in acme/shop", "cause": _FAILURE["cause"], "status": "passed"}
_EDIT = {
    "file_path": "shop/cart.py",
    "old_string": "def discounted(price, pct):\n    return price - pct",
    "new_string": "def discounted(price, pct):\n    return price * (1 - pct / 100)",
}
_ON_THE_CARD = "Take off 10%, not $10. In this demo a script plays Claude. It changes no file, and answers in Chat."
_CAUSE = "`discounted()` in shop/cart.py takes off $10 where it should take off 10%."
_ALLOWED = (
    "You allowed the fix. Claude would now make the edit, run the tests and push. "
    "This script only pretends to, and will report the next build as passed."
)
_DENIED = "You denied the edit, so the build is still failing. Claude would now look for another way."
_TRY_AFTER_ALLOW = (
    "That is the whole loop: an alert, one tap, and the recovery. Next, you can:\n\n"
    "- send /summary for the morning report\n"
    "- send any other message, to get a card for a command\n"
    "- send an alert of your own, with the `curl` line in your terminal"
)
_TRY_AFTER_DENY = (
    "Next, you can:\n\n"
    "- send **again** to get the fix back\n"
    "- send /incidents to see what is failing\n"
    "- send any other message, to get a card for a command"
)


class FailedBuild:
    """One run of the story. It needs the bridges `webhook` and `fakechat`, and the tables that `config` returns."""

    def __init__(self, label: str) -> None:
        """`label` starts each answer, to say that Claude did not write it."""
        self._label = label
        self._port = free_port()
        self._token = secrets.token_urlsafe(12)
        self._alert_id = ""
        self._can_ask_again = False

    def config(self) -> dict[str, Any]:
        """Returns the tables of config.toml that bring the webhook's alerts to the page."""
        ci = {"token": self._token, "reply_to": PAGE_CHAT, "notify": "always"}
        # As on any new webhook, `me` can answer prompts. That still works if the page does not start.
        senders = {"ci": ci, "me": {"token": secrets.token_urlsafe(24)}}
        return {
            # A reminder would repeat the card, and someone who opens the link late would find two.
            "hub": {"remind_s": 0},
            "bridges": {"webhook": {"port": self._port, "senders": senders, "approvers": ["me"]}},
        }

    def curl_line(self) -> str:
        """Returns a command that sends an alert. Its address has no scheme, so a terminal does not make it a link."""
        header = f"Authorization: Bearer {self._token}"
        return shlex.join(["curl", "-H", header, "-d", "disk full", f"127.0.0.1:{self._port}"])

    async def begin(self) -> None:
        """Reports the failure. Call it before the stand-in takes its first event."""
        self._alert_id = await self._post(_FAILURE)

    def takes(self, event: Pushed) -> bool:
        """Returns whether the event is the story's alert, or the user's wish to see a denied fix again."""
        asks_again = event.content.strip(" \n.!*\"'").lower() == "again"
        return event.event_id == self._alert_id or (asks_again and self._can_ask_again)

    async def answer(self, host: FakeHost, event: Pushed) -> None:
        """Offers the fix, and goes on as the verdict says."""
        self._can_ask_again = False
        decision = await _ask_to_edit(host)
        # A reply to the alert is edited into the incident's card, which is out of sight by now. So that reply has only
        # the cause, and the rest comes as new messages.
        if event.event_id == self._alert_id:
            await host.reply(event, f"{self._label} {_CAUSE}")
        if decision["behavior"] == "allow":
            await self._write(host, _ALLOWED)
            await asyncio.sleep(READING_S)
            await self._post(_RECOVERY)
            await asyncio.sleep(READING_S)
            await self._write(host, _TRY_AFTER_ALLOW)
        else:
            self._can_ask_again = True
            reason = f" It would be told: “{decision['message']}”" if "message" in decision else ""
            await self._write(host, f"{_DENIED}{reason}\n\n{_TRY_AFTER_DENY}")

    async def _write(self, host: FakeHost, text: str) -> None:
        await host.call("reply", chat_id=PAGE_CHAT, text=f"{self._label} {text}")

    async def _post(self, alert: dict[str, str]) -> str:
        """Posts an alert as the CI service would, and returns the ID of its event."""
        url = f"http://127.0.0.1:{self._port}/"
        headers = {"Authorization": f"Bearer {self._token}"}
        try:
            async with aiohttp.request("POST", url, json=alert, headers=headers, raise_for_status=True) as response:
                return str((await response.json())["event_id"])
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ChannelError(f"the webhook did not take the demo's alert: {error}") from None


async def _ask_to_edit(host: FakeHost) -> dict[str, str]:
    """Asks as Claude Code does, with a permission request and a hook. Only the hook lets the card show a diff."""
    request = {
        "request_id": "".join(secrets.choice(ID_LETTERS) for _ in range(5)),
        "tool_name": "Edit",
        "description": _ON_THE_CARD,
        "input_preview": json.dumps(_EDIT),
    }
    held = asyncio.create_task(host.hook("PermissionRequest", tool_name="Edit", tool_input=_EDIT))
    host.notify("notifications/claude/channel/permission_request", request)
    output = await held
    if output:
        return dict(output["hookSpecificOutput"]["decision"])
    # The hub has let the hook go, so the verdict comes as an answer to the request.
    return {"behavior": await host.verdict(request["request_id"], float("inf"))}
