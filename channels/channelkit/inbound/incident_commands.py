"""Carries out `/incidents`, `/ack`, `/mute` and `/unmute`, and the buttons on an incident's card.

The caller has already checked that the sender is an approver. In a group, other people can read the answers. So there,
a command knows only of the incidents that the group has already been told of.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.api.errors import Rejected
from channelkit.api.messages import Button, Message, Tap
from channelkit.incidents import states, wording
from channelkit.incidents.tracker import IncidentTracker
from channelkit.notices.incident_cards import BUTTON_MUTE_S, buttons_for
from channelkit.outbound.literal import one_line
from channelkit.outbound.outbox import Outbox
from channelkit.store import ids
from channelkit.store.incidents import IncidentRow, IncidentState
from channelkit.store.notices import APPROVERS, ONE_APPROVER
from channelkit.store.store import Store

Action = Literal["ack", "mute", "unmute"]

MOST_LISTED = 10
MOST_WITH_BUTTONS = 5
LONGEST_MUTE_DAYS = 7
NOTHING_IS_FAILING = "No incident is open."
_BUTTON_ACTIONS: dict[str, Action] = {"ack": "ack", "mut": "mute", "unm": "unmute"}
_LIKELIEST_STATES: dict[Action, list[IncidentState]] = {
    "ack": ["open"],
    "mute": ["open", "acknowledged"],
    "unmute": ["muted"],
}
"""For each action, the states of the incidents that it is meant for, if it names none."""
_SECONDS_IN = {"m": 60, "h": 3600, "d": 86400}
_LENGTH = r"([0-9]{1,5}(?:\.[0-9]{1,2})?) ?(m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) ?"


@dataclass(frozen=True, slots=True)
class IncidentCommands:
    """Each method returns the text for the sender. Call them inside `Store.commit`."""

    _store: Store
    _outbox: Outbox
    _tracker: IncidentTracker

    def listing(self, handle: BridgeHandle, message: Message) -> tuple[str, tuple[Button, ...]]:
        """Lists the incidents that have not ended, worst first, with buttons for the first few."""
        now = self._store.clock.steady()
        count, incidents = self._store.incidents.unresolved(now, MOST_LISTED, told_to=_group_of(handle, message))
        if not count:
            in_a_group = "This chat has been told of no open incident. To list all, send me /incidents in private."
            return in_a_group if message.room else NOTHING_IS_FAILING, ()
        room_for = min(MOST_WITH_BUTTONS, handle.bridge.limits.buttons // 2) if message.chat else 0
        buttons = tuple(
            replace(button, label=button.label if count == 1 else f"{each.incident_id}: {button.label}")
            for each in incidents[:room_for]
            for button in buttons_for(each, now)
        )
        lines = ["Open incidents, worst first:", *wording.lines(self._store, count, incidents)]
        if count > room_for:
            example = incidents[-1].incident_id
            lines.append(f"To act on one, send “/ack {example}” or “/mute 2h {example}”.")
        return "\n".join(lines), buttons

    def typed(self, action: Action, handle: BridgeHandle, message: Message, argument: str) -> str:
        """Carries out a command. Its argument may have an incident's ID and, for a mute, a length of time."""
        named = [word for word in argument.split() if ids.incident_number(word) is not None]
        rest = " ".join(word for word in argument.split() if word not in named)
        try:
            if len(named) > 1 or (rest and action != "mute"):
                raise Rejected(f"Send /{action} as a reply to an incident's card, or with one ID from /incidents.")
            mute_s = _seconds_in(rest) if rest else BUTTON_MUTE_S
            incident = self._named(handle, message, named[0]) if named else self._meant(action, handle, message)
        except Rejected as refusal:
            return str(refusal)
        return self._act(action, incident, handle, message, mute_s)

    def tapped(self, handle: BridgeHandle, tap: Tap, seq: int, data: str) -> str:
        incident = self._store.incidents.get(seq)
        if not incident or data not in _BUTTON_ACTIONS:
            return "That incident is no longer kept."
        return self._act(_BUTTON_ACTIONS[data], incident, handle, tap, BUTTON_MUTE_S)

    def _named(self, handle: BridgeHandle, message: Message, incident_id: str) -> IncidentRow:
        incident = self._store.incidents.find(incident_id)
        group = _group_of(handle, message)
        if not incident or (group and incident.last_words.keys().isdisjoint(group)):
            raise Rejected(f"There is no incident {incident_id} here. /incidents lists them.")
        return incident

    def _meant(self, action: Action, handle: BridgeHandle, message: Message) -> IncidentRow:
        """Returns the incident that the command replies to, or else the only one that it can mean."""
        incidents = self._replied_to(handle, message)
        count = len(incidents)
        for wanted in () if incidents else (_LIKELIEST_STATES[action], ()):
            now = self._store.clock.steady()
            told_to = _group_of(handle, message)
            count, incidents = self._store.incidents.unresolved(now, MOST_LISTED, states=wanted, told_to=told_to)
            if count:
                break
        if not count:
            raise Rejected(NOTHING_IS_FAILING)
        if count > 1:
            example = f"/{action} {'2h ' if action == 'mute' else ''}{incidents[0].incident_id}"
            question = f"Which incident? Nothing was done. Reply to its card, or add its ID, as in “{example}”."
            raise Rejected("\n".join([question, *wording.lines(self._store, count, incidents[:MOST_LISTED])]))
        return incidents[0]

    def _replied_to(self, handle: BridgeHandle, message: Message) -> list[IncidentRow]:
        """Returns the incidents of the card, notice or answer that the message replies to, if it replies to one."""
        incidents = self._store.incidents
        quoted = self._outbox.quoted_by(handle.name, message)
        if not quoted:
            return []
        named = list(map(ids.tag_seq, self._store.outbox.events_named_by(quoted)))
        seqs = {quoted.incident, *incidents.of_events(named).values(), *incidents.answered_by(quoted.batch)}
        found = incidents.among(seqs)
        if not found and (named or quoted.incident):
            raise Rejected("That message is not about an incident that is still kept. /incidents lists them.")
        return found

    def _act(
        self, action: Action, incident: IncidentRow, handle: BridgeHandle, given: Message | Tap, mute_s: float
    ) -> str:
        now = self._store.clock.steady()
        who = one_line(given.sender_name or given.sender, 40)
        name = f"{incident.incident_id} {one_line(wording.title(incident), 80)}"
        if incident.ending:
            return f"{name} is over, so nothing was done: {wording.how_it_stands(self._store, incident)}."
        here = _audiences_of_chat(handle, given)
        # Whoever acts before they have had a card must still hear how it goes on, such as when their mute ends.
        if action != "unmute" and not given.room and incident.last_words.keys().isdisjoint((*here, APPROVERS)):
            configured = (each for each in (incident.audience, *incident.escalate_to) if each in here)
            audience = next(configured, _as_an_approver(handle, given) if handle.is_for_people else APPROVERS)
            incident = self._tracker.advance(incident, states.Told(audience, "failing"))
        if action == "ack":
            if incident.acknowledged_by:
                return f"{name} has already been acknowledged by {incident.acknowledged_by}."
            self._tracker.advance(incident, states.Acknowledged(who, here))
            return f"Acknowledged {name}."
        if action == "mute":
            incident = self._tracker.advance(incident, states.Muted(who, now + mute_s))
            return f"{name} is {wording.who_has_it(self._store, incident)}."
        if incident.state(now) != "muted":
            return f"{name} is not muted."
        self._tracker.advance(incident, states.Unmuted())
        return f"{name} is no longer muted."


def _audiences_of_chat(handle: BridgeHandle, given: Message | Tap) -> list[str]:
    """Returns the audiences that stand for the chat in which something was done. A private chat has several."""
    if given.room:
        return [f"{handle.name}:{given.chat}"]
    chat_ids = [f"{handle.name}:{chat}" for chat in (given.chat or given.sender, given.sender)]
    return [*chat_ids, _as_an_approver(handle, given)]


def _as_an_approver(handle: BridgeHandle, given: Message | Tap) -> str:
    """Returns the audience that means the sender for as long as they are an approver."""
    return f"{ONE_APPROVER}{handle.name}:{given.sender}"


def _group_of(handle: BridgeHandle, given: Message) -> list[str]:
    """Returns the IDs by which a group may have been told of an incident. For a private chat, there are none."""
    if not given.room:
        return []
    return [f"{handle.name}:{chat}" for chat in (given.chat, given.room.id, given.room.parent) if chat]


def _seconds_in(text: str) -> float:
    """Reads a length of time such as “2h”, “30 min” or “1h30m”. Raises `Rejected` if it is none, or is too long."""
    text = text.lower()
    if not re.fullmatch(f"(?:{_LENGTH})+", text):
        raise Rejected("Nothing was muted. Give a number with a unit, as in “/mute 30m”, “/mute 2h” or “/mute 1d”.")
    seconds = sum(float(number) * _SECONDS_IN[unit[0]] for number, unit in re.findall(_LENGTH, text))
    if not 60 <= seconds <= LONGEST_MUTE_DAYS * 86400:
        raise Rejected(f"Nothing was muted. A mute lasts from 1 minute to {LONGEST_MUTE_DAYS} days.")
    return seconds
