"""Builds the hub's status, which `channelkit status`, `doctor` and the web page show."""

import os
from pathlib import Path
from typing import Any

from channelkit import __version__
from channelkit.access import gate
from channelkit.access.bridge_handle import FAILING_CLOSED, BridgeHandle, Bridges
from channelkit.api.redaction import redact
from channelkit.apps.host import AppHost
from channelkit.claude.client import switches_in
from channelkit.clock import Signal, iso
from channelkit.config.config_file import ConfigFile
from channelkit.config.registry import LOCAL
from channelkit.counters import Counters
from channelkit.delivery.waits import Waits
from channelkit.hub.idle_timer import IdleTimer
from channelkit.notices import confirmations
from channelkit.notices.refusals import Refusals
from channelkit.sessions import activity
from channelkit.sessions.session import Session, Sessions
from channelkit.store import rescue
from channelkit.store.store import Store


class Status:
    """Reads the status from the other parts of the hub."""

    def __init__(
        self,
        *,
        store: Store,
        database: Path,
        config_file: ConfigFile,
        bridges: Bridges,
        sessions: Sessions,
        counters: Counters,
        waits: Waits,
        refusals: Refusals,
        idle_timer: IdleTimer,
        apps: AppHost,
    ) -> None:
        self.changed = Signal(store.clock)
        """Fires when anything stored, or anything in the status, has changed."""
        self._store = store
        self._database = database
        self._config_file = config_file
        self._bridges = bridges
        self._sessions = sessions
        self._counters = counters
        self._waits = waits
        self._refusals = refusals
        self._idle_timer = idle_timer
        self._apps = apps
        for source in (store.committed, bridges.changed, sessions.changed, apps.changed):
            source.watchers.append(self.changed.fire)

    def for_the_command_line(self) -> dict[str, Any]:
        """Returns the status with the links to confirm, as `channelkit status --json` prints it."""
        return self.now() | {"to_confirm": confirmations.recent(self._store)}

    def now(self) -> dict[str, Any]:
        """Returns the status as bridges get it. They may show it to someone who is not an approver."""
        store = self._store
        heads = store.events.lane_heads("stored") + store.events.lane_heads("pushed")
        bridges = [each for each in self._bridges.values() if each.name != LOCAL and each.phase != "removed"]
        full = store.retention.why_full(self._config_file.hub.max_disk_mib)
        config_problem = f"{self._config_file.problem}; {FAILING_CLOSED}" if self._config_file.problem else ""
        problems = store.problem, full, config_problem, *rescue.reports(self._database)
        sessions = [_session(store, session) for session in self._sessions if session.present]
        hub = {"pid": os.getpid(), "version": __version__, "problem": redact(" | ".join(filter(None, problems)))}
        return {
            "hub": hub | self._idle_timer.described(has_sessions=bool(sessions)),
            "bridges": list(map(_bridge, bridges)),
            "apps": self._apps.described(),
            "sessions": sessions,
            "events": store.events.counts(),
            "outcomes": store.events.outcome_counts(),
            "aged_out": store.retention.count_aged_out(),
            "projects": [
                {
                    "name": project.name,
                    "path": project.folder,
                    "mode": project.settings.mode,
                    "spent_usd": project.spent_usd,
                    "budget_usd": project.settings.budget_usd,
                    "problem": project.problem,
                }
                for project in self._sessions.projects.values()
            ],
            "waiting": self._waits.causes(),
            "refused": self._refusals.listed(),
            "renamed": self._renamed_repos(),
            "oldest_waiting_s": round(max([0, *(store.clock.steady() - head.queued_at for head in heads)])),
            "open_incidents": store.incidents.count_unresolved(),
            "open_prompts": store.prompts.count_open(),
            "queued_messages": store.outbox.count_queued(),
        }

    def _renamed_repos(self) -> list[dict[str, str]]:
        """Describes each renamed repository whose old name is still in the remote of a session or a project."""
        worked_on = self._sessions.repos_worked_on()
        remedy = "its alerts still reach the checkout that has the old name, which `git remote set-url` can correct"
        return [
            {"text": f"{former} has been renamed to {present}", "remedy": remedy}
            for former, present in self._store.repo_names.renamed.items()
            if former in worked_on
        ]

    def metrics(self) -> bytes:
        from channelkit.hub.metrics import exposition

        return exposition(self._counters, self.now())


def _bridge(handle: BridgeHandle) -> dict[str, Any]:
    approvers = len(gate.approvers(handle))
    detail = redact(handle.problem or handle.detail)
    return {"name": handle.name, "state": handle.state, "detail": detail, "approvers": approvers}


def _session(store: Store, session: Session) -> dict[str, Any]:
    terminals = () if session.saved.worker else session.connections
    doing = activity.of(store, session)
    away = session.saved.away
    detail = "; ".join(dict.fromkeys(problem for each in session.connections for problem in each.problems))
    if not session.connections:
        detail = "reconnecting"
    elif session.suspended_at:
        detail = "its process is suspended or gone; resume it with `fg`"
    elif session.state == "unresponsive":
        detail = "it was sent events and shows no sign of them; run `channelkit doctor`"
    return {
        "name": session.name,
        "state": session.state,
        "cwd": session.saved.cwd,
        "detail": detail,
        "bridges": session.saved.serves,
        "hooks": session.saved.has_hooks,
        "permission_mode": session.saved.permission_mode,
        "channel_on": session.saved.channel_on,
        "doing": doing.named if doing else "",
        "doing_since": iso(store.clock.wall(doing.since)) if doing else None,
        "worker": bool(session.saved.worker),
        "away": away.chat_id if away else "",
        "switches": sorted({name for each in terminals for name in switches_in(each.client.env)}),
    }
