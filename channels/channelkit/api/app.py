"""`App`, which adds behaviour to the hub: tools for Claude, chat commands, and functions that see each event.

The decorators here only check and collect the user's functions, which are called handlers. The `apps` package runs
them.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar, overload

from channelkit.api import app_handlers
from channelkit.api.app_handlers import AppHandler
from channelkit.api.app_values import Incoming
from channelkit.api.errors import Misconfigured
from channelkit.api.messages import Event

Function = TypeVar("Function", bound=Callable[..., object])
TakesIncoming = TypeVar("TakesIncoming", bound=Callable[[Incoming], object])
TakesEvent = TypeVar("TakesEvent", bound=Callable[[Event], object])


class App:
    """A named set of handlers. List it under `apps` in config.toml, or pass it to `channelkit.run`.

    A handler may be an `async def` or a plain `def`. An app's async handlers share an event loop of their own, and each
    call of a plain one gets a thread, so no handler can hold up the hub. Each decorator returns its function unchanged,
    and raises `Misconfigured` if the function cannot be used.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name):
            raise Misconfigured(f"{name!r} cannot name an app: use up to 32 lower-case letters, digits, _ and -")
        self.name = name
        self.handlers: list[AppHandler] = []
        """What the decorators have added, in order."""

    def __repr__(self) -> str:
        return f"App({self.name!r})"

    @overload
    def tool(self, name: Function, /) -> Function: ...

    @overload
    def tool(
        self, name: str = "", *, read_only: bool = False, timeout_s: float = 30
    ) -> Callable[[Function], Function]: ...

    def tool(self, name: Any = "", *, read_only: bool = False, timeout_s: float = 30) -> Any:
        """Gives Claude a tool. The function's name, signature and docstring describe it, and it may also take `ctx`.

        A tool runs outside any sandbox, so each call needs an approver's yes unless it is `read_only`. Claude gets the
        result as text or as JSON, and the text of any error that it raises.
        """

        def add(function: Function) -> Function:
            given = name if isinstance(name, str) else ""
            self._add(app_handlers.tool(self.name, given, function, read_only=read_only, timeout_s=timeout_s))
            return function

        return add if isinstance(name, str) else add(name)

    @overload
    def command(self, name: Function, /) -> Function: ...

    @overload
    def command(
        self, name: str = "", *, help: str = "", argument: str = "", for_approvers: bool = True, timeout_s: float = 300
    ) -> Callable[[Function], Function]: ...

    def command(
        self, name: Any = "", *, help: str = "", argument: str = "", for_approvers: bool = True, timeout_s: float = 300
    ) -> Any:
        """Adds a chat command. The function may take `ctx`, and one more parameter for the words after the command.

        Whatever it returns is sent as a reply. `help` and `argument` are shown in `/help`, as in
        "/restart SERVICE: Restart a service". With `for_approvers=False`, everyone who may chat can use it.
        """

        def add(function: Function) -> Function:
            self._add(
                app_handlers.command(
                    self.name,
                    name if isinstance(name, str) else "",
                    function,
                    help=help,
                    argument=argument,
                    for_approvers=for_approvers,
                    timeout_s=timeout_s,
                )
            )
            return function

        return add if isinstance(name, str) else add(name)

    @overload
    def on_event(self, function: TakesIncoming) -> TakesIncoming: ...

    @overload
    def on_event(self) -> Callable[[TakesIncoming], TakesIncoming]: ...

    def on_event(self, function: Any = None) -> Any:
        """Adds a filter, which gets each event before Claude does, and may change its text and title or drop it.

        If it raises an error or takes more than five seconds, the event goes on without its changes.
        """
        if function is None:  # It was written with empty brackets.
            return self.on_event
        self._add(app_handlers.of_events(self.name, "on_event", function))
        return function

    @overload
    def on_outcome(self, function: TakesEvent) -> TakesEvent: ...

    @overload
    def on_outcome(self) -> Callable[[TakesEvent], TakesEvent]: ...

    def on_outcome(self, function: Any = None) -> Any:
        """Adds a function that gets each event once it has ended, with its `outcome` and Claude's `answer`."""
        if function is None:  # It was written with empty brackets.
            return self.on_outcome
        self._add(app_handlers.of_events(self.name, "on_outcome", function))
        return function

    def _add(self, handler: AppHandler) -> None:
        same_kind = [each.name for each in self.handlers if each.kind == handler.kind]
        if handler.kind in ("tool", "command") and handler.name in same_kind:
            raise Misconfigured(f"the app {self.name} adds {handler.label} twice; rename one")
        if len(same_kind) >= app_handlers.MOST_OF_A_KIND:
            raise Misconfigured(
                f"the app {self.name} can have at most {app_handlers.MOST_OF_A_KIND} handlers of a kind"
            )
        self.handlers.append(handler)
