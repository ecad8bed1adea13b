"""`/new`, `/clear` and `/model`, from an approver. They work within a change."""

from dataclasses import dataclass
from typing import Protocol

from channelkit.access.bridge_handle import BridgeHandle
from channelkit.delivery.choosing import project_of_chat
from channelkit.sessions.projects import Project
from channelkit.sessions.session import Session, Sessions
from channelkit.store.chats import Tie
from channelkit.store.store import Store


class WorkerOrders(Protocol):
    def start(self, project: Project) -> None: ...

    def clear(self, project: Project) -> None: ...

    def use_model(self, project: Project, model: str) -> bool: ...

    def interrupt(self, session: Session) -> None: ...


@dataclass(frozen=True, slots=True)
class WorkerCommands:
    _store: Store
    _sessions: Sessions
    orders: WorkerOrders

    def project_of(self, handle: BridgeHandle, chat: str) -> Project | None:
        """If the chat talks to a worker, or would."""
        project = project_of_chat(self._store, self._sessions, handle.name, chat)
        return project if project and not self._sessions.terminals_in(project) else None

    def new(self, handle: BridgeHandle, chat: str, name: str) -> str:
        if not (projects := self._sessions.projects):
            return "No project is listed for workers. At the machine, run `channelkit setup workers`."
        if not (project := projects.get(name)):
            return f"Send /new and one of these projects: {', '.join(projects)}."
        if terminals := self._sessions.terminals_in(project):
            name = terminals[0].name
            return f"The session “{name}” is open there, so no worker starts. To talk to it: /use {name}"
        self._store.chats.tie(handle.name, chat, Tie(project.folder))
        self.orders.start(project)
        return f"This chat now talks to a worker in “{name}”, with a fresh conversation. /use alone undoes it."

    def change(self, project: Project, command: str, argument: str) -> str:
        if command == "clear":
            self.orders.clear(project)
            return f"The worker “{project.name}” begins a fresh conversation with its next message."
        if not self.orders.use_model(project, argument):
            return "Send /model and a name, such as /model sonnet. /model default goes back to the project's own."
        return f"The worker “{project.name}” uses {argument} from its next turn on."
