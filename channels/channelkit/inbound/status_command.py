"""The chat command `/status`, which says where the chat's messages go, and what Claude is doing.

Most senders learn only what concerns their own chat. An approver, in private, also learns of other waiting events, of
costs and of the call that is running.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from channelkit.access import gate
from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.messages import Message
from channelkit.clock import moment, span
from channelkit.delivery.choosing import choose, project_of_chat
from channelkit.delivery.waits import Waits
from channelkit.notices.refusals import Refusals
from channelkit.sessions import activity
from channelkit.sessions.session import Session, Sessions
from channelkit.store.store import Store

MOST_LISTED = 5
_STATES = {
    "listening": "listening",
    "unresponsive": "not picking up messages",
    "not_enabled": "started without the channel",
}


@dataclass(frozen=True, slots=True)
class StatusCommand:
    """Writes the answer to `/status`."""

    _store: Store
    _sessions: Sessions
    _waits: Waits
    _refusals: Refusals
    _problems_of_apps: Callable[[], list[str]]

    def answer(self, handle: BridgeHandle, message: Message) -> str:
        approver = message.sender in gate.last_known_approvers(handle)
        config_error = handle.config_error()
        in_private = approver and not message.room
        trusted = in_private and not config_error
        lines = [
            f"You ({message.sender}) can chat" + (" and approve tool calls." if approver and not config_error else ".")
        ]
        session = choose(self._store, self._sessions, handle.name, message.chat)
        if session:
            lines.append(f"This chat goes to the session “{session.name}”: {self.describe(session)}.")
            lines += self._doing(session, (handle.name, message.sender), trusted)
        elif project := project_of_chat(self._store, self._sessions, handle.name, message.chat):
            where = "" if message.room else f" in “{project.name}”"
            lines.append(f"This chat goes to its own task{where}, which starts with your next message.")
        else:
            lines.append("No session is listening to this chat. Messages are kept until one is.")
            if in_private and self._sessions.projects:
                lines.append("Tasks for alerts need no session. To give this chat a task too, send /new PROJECT.")
        if in_private and session and session.saved.permission_mode:
            lines.append(f"Its permission mode is {session.saved.permission_mode}.")
        for each in self._sessions.projects.values() if in_private else ():
            lines.append(
                f"The tasks of “{each.name}” have cost ${each.spent_usd:.2f} of ${each.settings.budget_usd:.2f} today."
            )
        causes = self._waits.causes() if trusted else []
        unseen = self._store.events.count_unseen_in_chat(handle.name, message.chat)
        if unseen and unseen != sum(each["count"] for each in causes[:MOST_LISTED] if each["bridge"] == handle.name):
            lines.append(f"Not yet seen by Claude: {unseen}.")
        waiting = self._store.events.waiting_in_chat(handle.name, message.chat)
        if trusted:
            for listed in (causes, self._refusals.listed()):
                lines += (f"{each['text']}; {each['remedy']}." for each in listed[:MOST_LISTED])
            lines += self._problems_of_apps()[:MOST_LISTED]
        elif waiting:
            why = self._waits.why(waiting[0])
            if why:
                lines.append(f"The oldest is waiting because {why.reason}.")
        problem = handle.problem or config_error
        if approver and problem:
            lines.append(f"Problem: {problem}" if in_private else "There is a problem. Send me /status in private.")
        return "\n".join(lines)

    def describe(self, session: Session) -> str:
        """Returns a few words on the session's state."""
        if session.suspended_at:
            return "suspended"
        state = _STATES[session.state]
        return f"{state}, in a turn" if session.turn.is_running(self._store.clock.steady()) else state

    def _doing(self, session: Session, asker: tuple[str, str], trusted: bool) -> Iterator[str]:
        """Yields lines on what Claude is doing. The command of a private turn is shown only to the approver who is
        away.
        """
        clock = self._store.clock
        turn = session.turn
        away = session.saved.away
        is_away_here = away is not None and (away.bridge, away.approver) == asker
        doing = activity.of(self._store, session)
        if doing:
            named = trusted and session.saved.channel_on
            when = f"since {moment(clock.wall(doing.since))} ({span(clock.steady() - doing.since)})"
            yield f"Claude is {doing.named if named else doing.plain} {when}."
            is_theirs = not turn.is_private or is_away_here
            if named and is_theirs and doing.subject:
                yield doing.subject
            if named and any(each.is_open for each in self._store.prompts.unclosed(session.seq)):
                yield "/pending shows it again."
        if trusted and away:
            yield f"Away mode is on, {'here' if is_away_here else 'in another chat'}."
