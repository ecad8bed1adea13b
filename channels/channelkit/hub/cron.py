"""Runs the user's `[schedules.NAME]` tables. Each sends the summary to a chat, or a question to Claude, or both.

For each schedule, the database has the time from which its next run is counted. So a run that was missed, while the
machine slept or no hub ran, happens once as soon as it can, and a restart repeats none.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

from channelkit.access import gate
from channelkit.access.bridge_handle import Bridges
from channelkit.api.messages import Message, split_chat_id
from channelkit.config.config_file import ConfigFile
from channelkit.config.registry import LOCAL
from channelkit.config.schedule_settings import ScheduleSettings, next_run
from channelkit.hub.supervisor import Supervisor
from channelkit.inbound.event_writer import EventWriter
from channelkit.incidents import summary
from channelkit.notices.audiences import gate_for, recipients
from channelkit.notices.owing import owe
from channelkit.schedule import NEVER
from channelkit.store import ids
from channelkit.store.notices import APPROVERS
from channelkit.store.store import Store

CLOCK_CHECKED_EVERY_S = 60
"""Schedules follow the machine's clock and time zone, and nothing announces a change to either."""
LONGEST_STEP_BACK_S = 86400
"""If the clock is set back by less than this, no run is repeated. After more, the earlier time was surely wrong."""
_SAVED = ("", "schedules")
"""This note has, for each schedule, its expression, the Unix time to count from, and the event of its last question."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Cron:
    """Runs each schedule when it is due."""

    store: Store
    config_file: ConfigFile
    bridges: Bridges
    event_writer: EventWriter
    supervisor: Supervisor
    env: Mapping[str, str]

    def review(self) -> float:
        """The hub's schedule calls this inside `Store.commit`. It returns when it is next due."""
        schedules = self.config_file.or_defaults().schedules
        saved = self.store.notes.get(*_SAVED, {})
        if not schedules and (not saved or self.config_file.problem):
            return NEVER
        time.tzset()
        now = self.store.clock.now()
        kept = {}
        wait_s: float = CLOCK_CHECKED_EVERY_S
        for name, settings in schedules.items():
            cron, after, question = saved.get(name, ("", 0, 0))
            if cron != settings.cron or after > now + LONGEST_STEP_BACK_S:
                after = now
            if _due_at(settings.cron, after, time.tzname) <= now:
                question = self._run(name, settings, question)
                after = now
            kept[name] = [settings.cron, after, question]
            wait_s = min(wait_s, _due_at(settings.cron, after, time.tzname) - now)
        if kept != saved:
            self.store.notes.put(*_SAVED, kept)
        return self.store.clock.steady() + wait_s

    def _is_private(self, audience: str) -> bool:
        """Returns whether only approvers can read what is sent to an audience."""
        chats = recipients(self.bridges, audience)
        return bool(chats) and all(chat in gate.last_known_approvers(handle) for handle, chat in chats)

    def _run(self, name: str, settings: ScheduleSettings, last_question: int) -> int:
        """Carries out one run. Returns the `seq` of the event that it has stored for Claude, or 0."""
        audience = settings.reply_to or APPROVERS
        if settings.reply_to:
            self.store.after_commit(partial(self.supervisor.start_if_absent, split_chat_id(audience)[0], self.env))
        summary_text = ""
        if settings.summary:
            summary_text = summary.since_last_one(self.store, audience).text(is_private=self._is_private(audience))
            owe(self.store, "summary", audience, summary_text, gate=gate_for(audience))
        question = settings.text.strip()
        if not question:
            return 0
        # While no session is open, only the newest run waits. So questions cannot pile up, and need no limit.
        self.store.events.give_up([last_question], "superseded")
        message = Message(
            "\n\n".join(filter(None, (question, summary_text))),
            f"schedule:{name}",
            meta={"schedule": name},
            session=settings.session,
            mode=settings.mode,
            instruction=question,
            answer_in=settings.reply_to,
        )
        return ids.tag_seq(self.event_writer.store(self.bridges[LOCAL], message, None, at_once=False).event_id)


@lru_cache(maxsize=256)  # Every change in the hub causes a review, and the answer changes only with these arguments.
def _due_at(cron: str, after: float, _zone: tuple[str, str]) -> float:
    return next_run(cron, after) or NEVER
