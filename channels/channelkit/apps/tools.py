"""Runs the apps' tools for Claude, in terminal sessions and in tasks alike."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from pydantic import ValidationError

from channelkit.api.app_handlers import AppHandler
from channelkit.api.errors import ChannelError, Rejected, Unavailable
from channelkit.approvals.app_questions import Asker
from channelkit.apps.context import CallContext, ContextParts
from channelkit.apps.host import HandlerFailed
from channelkit.claude.addresses import AddressResolver
from channelkit.claude.built_in_tools import Caller
from channelkit.claude.permissions import GUARDED_VARIABLE, UNASKED_VARIABLE
from channelkit.config.tables import describe
from channelkit.sessions.session import Session
from channelkit.sessions.turn import SILENT_S, Phase
from channelkit.store.event_rows import EventRow

MOST_CALLS_PER_SESSION = 20


@dataclass(frozen=True, slots=True)
class AppTools:
    """What `claude/tools.py` asks for the apps' tools."""

    _parts: ContextParts
    _addresses: AddressResolver
    _rules_of_user: Callable[[str, Mapping[str, str]], Mapping[str, list[str]]]
    """Returns the user's own permission rules, given a project's folder and a session's environment."""
    _running: Counter[int] = field(default_factory=Counter)

    async def listed(self, env: Mapping[str, str]) -> Mapping[str, AppHandler]:
        catalog = await self._parts.host.loaded_for_a_session()
        return {name: tool for name, tool in catalog.tools.items() if _fits_the_rules(tool, env)}

    async def find(self, name: str) -> AppHandler | None:
        await self._parts.host.loaded()
        return self._parts.host.catalog.tools.get(name)

    async def call(self, tool: AppHandler, caller: Caller, given: Mapping[str, object]) -> str:
        session = caller.session
        if not _fits_the_rules(tool, caller.env):
            raise Rejected(
                f"the app {tool.app} is not the version that this session's permission rules were made for; "
                "the user must run `channelkit stop`, run `channelkit setup` if they set the project up with it, "
                "and open a new session"
            )
        rule = json.loads(caller.env.get(UNASKED_VARIABLE) or "{}").get(tool.name)
        if rule and rule not in self._rules_of_user(session.saved.cwd, caller.env)["allow"]:
            raise Rejected(
                f"the user's settings for this folder do not allow {rule}, and no rule asks about it; "
                "the user must allow it again, or else run `channelkit setup` and open a new session"
            )
        if self._running[session.seq] >= MOST_CALLS_PER_SESSION:
            raise Unavailable(f"{MOST_CALLS_PER_SESSION} calls of apps' tools are still running")
        events = self._events_of_the_turn(session)
        chat = self._addresses.destination(events[0]) if len({each.destination for each in events}) == 1 else None
        has_one_sender = len({(each.bridge, each.sender) for each in events}) == 1
        context = CallContext(
            self._parts,
            tool,
            Asker(f"{tool.name} (app {tool.app})", session),
            session=session,
            project=None,
            chat_id=str(chat or ""),
            sender=events[0].sender if has_one_sender else "",
            user=events[0].user if has_one_sender else "",
        )
        self._running[session.seq] += 1
        try:
            return context.after_its_replies(await context.run(partial(_checked, tool, given))) or "Done."
        except ChannelError as error:
            cause = f"{error}. It may have done a part of its work" if isinstance(error, HandlerFailed) else str(error)
            raise Rejected(context.after_its_replies(cause)) from None
        finally:
            self._running.subtract([session.seq])
            if not self._running[session.seq]:
                del self._running[session.seq]

    def _events_of_the_turn(self, session: Session) -> list[EventRow]:
        """Returns what Claude is working on, or nothing if any of it may have been typed at the terminal."""
        store = self._parts.store
        turn = session.turn
        if session.saved.has_hooks:
            tags = () if turn.phase is Phase.IDLE or turn.is_private else sorted(each.tag for each in turn.inputs)
            return [event for tag in tags for event in store.events.origins(tag)]
        # With no hooks, nothing shows where a turn begins. So this takes what Claude has lately read and not answered.
        since = store.clock.steady() - SILENT_S
        read = store.events.in_progress(session.seq, seen_before=float("inf"))
        return [each for each in read if each.state == "seen" and (each.seen_at or 0) > since]


def _fits_the_rules(tool: AppHandler, env: Mapping[str, str]) -> bool:
    """Returns False for a tool that is not read-only, if the session's rules may let it run without asking."""
    return tool.read_only or GUARDED_VARIABLE not in env or json.dumps(tool.name) in env[GUARDED_VARIABLE]


def _checked(tool: AppHandler, given: Mapping[str, object]) -> dict[str, object]:
    """Returns the handler's arguments by name, or raises `Rejected` with what is wrong with those that Claude gave."""
    assert tool.arguments
    try:
        valid = tool.arguments.model_validate_json(json.dumps(given))
    except ValidationError as error:
        raise Rejected(describe(error)) from None
    return {name: value for name, (_, value) in zip(tool.parameters, valid, strict=True)}
