"""Notifies each subscribed browser of new prompts, reviews and critical incidents, even while its page is closed.

It compares what needs a person now with what each browser has been told, which is saved. So a notification that could
not be sent is tried again, also after a restart, for as long as its need lasts, and never afterwards. One that the
push service refuses outright is reported in the hub's status, and is not tried again.

A notification appears on a locked screen. It says what kind of thing is waiting and where, and never quotes a command,
a diff or an alert. It has no buttons: a tap only opens the page.
"""

import asyncio
import math
from dataclasses import dataclass
from urllib.parse import urlencode

from channelkit import ChannelError, Core, Need, Rejected, Retry, Unavailable, explain
from channelkit_bridges.fakechat.push_subscriptions import PushSubscriptions, Subscriber
from channelkit_bridges.fakechat.settings import OWNER

LOOKED_AT_EVERY_S = 0.5
"""The needs are read at most this often. A flood of alerts changes the store thousands of times a second."""
MOST_SENT_SINGLY = 3
"""If more needs than this are new at once, they share one notification."""
BETWEEN_INCIDENTS_S = 60
"""After a notification of an incident, further incidents wait this long, and then share one."""
REMEMBERED_S = 900
"""A need that comes back within this time, as a flapping incident does, is not notified again."""
KEPT_BY_THE_SERVICE_S = 12 * 3600
FIRST_RETRY_S = 5
LONGEST_RETRY_S = 600
FAILURES_BEFORE_SHOWN = 3
REFUSAL_SHOWN_S = 86400


@dataclass(slots=True)
class _BrowserPace:
    """When one browser may next be sent something. The times are `Core.monotonic` times."""

    failures: int = 0
    not_before: float = -math.inf
    incidents_not_before: float = -math.inf


class PushNotifier:
    """The bridge runs this for as long as it serves the page."""

    def __init__(self, core: Core, subscriptions: PushSubscriptions) -> None:
        self._core = core
        self._subscriptions = subscriptions
        self._paces: dict[str, _BrowserPace] = {}
        self._sending: set[str] = set()
        """The browsers to which something is being sent. Each has its own task, so a slow service delays no other."""
        self._previous_need_ids: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    await self._subscriptions.drop_ended()
                    self._follow_subscriptions()
                    wait_s = self._start_what_is_due(tasks) if self._paces else None
                except Unavailable:
                    wait_s = FIRST_RETRY_S
                if wait_s is None:
                    self._subscriptions.added.clear()
                    await self._subscriptions.added.wait()
                else:
                    await self._core.changed(wait_s)
                    await asyncio.sleep(LOOKED_AT_EVERY_S)

    def _follow_subscriptions(self) -> None:
        """Keeps a pace for each subscribed browser, and takes the problems of any other out of the hub's status."""
        for browser in self._paces.keys() - self._subscriptions.by_browser.keys():
            self._core.report(None, topic=f"push {browser}")
        self._paces = {browser: self._paces.get(browser, _BrowserPace()) for browser in self._subscriptions.by_browser}

    def _start_what_is_due(self, tasks: asyncio.TaskGroup) -> float:
        """Begins to send to each browser that has news. Returns how soon to look again if nothing changes."""
        needs = [need for need in self._core.needs() if need.notifies]
        self._forget_old_needs({need.id for need in needs})
        now = self._core.monotonic()
        if not self._core.approves(OWNER):
            return FIRST_RETRY_S
        wait_s = float(REMEMBERED_S)
        for browser, subscriber in self._subscriptions.by_browser.items():
            pace = self._paces[browser]
            news = [need for need in needs if need.id not in subscriber.told]
            due = [need for need in news if need.kind != "incident" or now >= pace.incidents_not_before]
            if news:
                wait_s = 1
            if due and now >= pace.not_before and browser not in self._sending:
                self._sending.add(browser)
                tasks.create_task(self._send(browser, subscriber, due, pace))
        return wait_s

    def _forget_old_needs(self, open_now: set[str]) -> None:
        """Notes when each need was last open, and forgets those that have been over for long enough."""
        now = self._core.now()
        for subscriber in self._subscriptions.by_browser.values():
            for need_id, open_at in list(subscriber.told.items()):
                if need_id in open_now or need_id in self._previous_need_ids:
                    subscriber.told[need_id] = now
                elif now - open_at > REMEMBERED_S:
                    del subscriber.told[need_id]
        self._previous_need_ids = open_now

    async def _send(self, browser: str, subscriber: Subscriber, needs: list[Need], pace: _BrowserPace) -> None:
        try:
            for batch in [needs] if len(needs) > MOST_SENT_SINGLY else [[need] for need in needs]:
                await self._send_one(browser, subscriber, batch, pace)
        except ChannelError as error:
            pace.failures += 1
            asked_s = error.after_s if isinstance(error, Retry) else None
            backoff_s = min(FIRST_RETRY_S * 2 ** min(pace.failures - 1, 10), LONGEST_RETRY_S)
            pace.not_before = self._core.monotonic() + max(asked_s or 0, backoff_s)
            if pace.failures >= FAILURES_BEFORE_SHOWN or not isinstance(error, Retry):
                self._report(browser, error, for_s=2 * LONGEST_RETRY_S)
        finally:
            self._sending.discard(browser)

    async def _send_one(self, browser: str, subscriber: Subscriber, needs: list[Need], pace: _BrowserPace) -> None:
        """Sends one notification for these needs. Raises a `ChannelError` if it should be tried again."""
        sender = await self._subscriptions.sender()
        from channelkit_bridges.fakechat.push_service import Subscription, SubscriptionEnded

        # An earlier notification may have taken a while, in which the browser can have signed out.
        latest = self._subscriptions.by_browser.get(browser)
        if not latest or latest.endpoint != subscriber.endpoint or not self._core.approves(OWNER):
            return
        subscription = Subscription(subscriber.endpoint, subscriber.p256dh, subscriber.auth)
        try:
            await sender.send(subscription, _content(needs), keep_s=KEPT_BY_THE_SERVICE_S, now=self._core.now())
            self._core.report(None, topic=f"push {browser}")
        except SubscriptionEnded:
            if self._subscriptions.by_browser.get(browser, latest).endpoint == subscriber.endpoint:
                await self._subscriptions.remove(browser)
            return
        except Rejected as refusal:
            self._report(browser, refusal, for_s=REFUSAL_SHOWN_S)
        pace.failures = 0
        if any(need.kind == "incident" for need in needs):
            pace.incidents_not_before = self._core.monotonic() + BETWEEN_INCIDENTS_S
        self._subscriptions.by_browser.get(browser, latest).told.update({need.id: self._core.now() for need in needs})
        await self._subscriptions.save()

    def _report(self, browser: str, error: ChannelError, *, for_s: float) -> None:
        problem = f"a notification could not be sent to a browser: {explain(error)}"
        if browser in self._subscriptions.by_browser:
            self._core.report(problem, topic=f"push {browser}", for_s=for_s)


def _content(needs: list[Need]) -> dict[str, str]:
    """Returns a notification for `static/worker.js`. `opens` is the fragment of the address that a tap leads to."""
    need = needs[0]
    if len(needs) > 1:
        body = "One or more of them is critical." if any(each.is_critical for each in needs) else "Claude is waiting."
        return {"title": f"{len(needs)} things need you", "body": body, "tag": "several", "opens": "#home"}
    if need.kind == "incident":
        title = f"Critical incident {need.timeline}"
        opens = f"#timeline?id={need.timeline}"
        return {"title": title, "body": f"From {need.source}", "tag": opens, "opens": opens}
    opens = "#prompt?" + urlencode({"id": need.request_id, "session": need.source})
    body = f"Session {need.source}" if need.source else ""
    return {"title": need.title, "body": body, "tag": f"prompt {need.request_id}@{need.source}", "opens": opens}
