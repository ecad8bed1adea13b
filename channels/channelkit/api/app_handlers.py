"""Reads the signature of a function that an app has decorated, and describes it as an `AppHandler`.

Each function here raises `Misconfigured`, naming the app and the handler, if the hub could never call it.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, create_model

from channelkit.api.app_values import Context
from channelkit.api.errors import Misconfigured
from channelkit.api.messages import Command

MOST_OF_A_KIND = 100
LONGEST_TIMEOUT_S = 3600
LONGEST_HELP = 200
LONGEST_ARGUMENT = 40
EVENT_TIMEOUT_S = 5
OUTCOME_TIMEOUT_S = 30
# Claude Code puts its server's name in front of a tool's, and the API limits the whole.
_TOOL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")
# Telegram's menu takes no other (core.telegram.org/bots/api#botcommand).
_COMMAND_NAME = re.compile(r"[a-z][a-z0-9_]{0,31}")

HandlerKind = Literal["tool", "command", "on_event", "on_outcome"]


@dataclass(frozen=True, slots=True, kw_only=True)
class AppHandler:
    """One of an app's functions, with what the hub needs in order to call it."""

    app: str
    kind: HandlerKind
    name: str
    function: Callable[..., object]
    timeout_s: float
    context_parameter: str = ""
    """The name of the parameter that gets the `Context`, if it has one."""
    words_parameter: str = ""
    """For a command, the name of the parameter that gets its words, if it has one."""
    command: Command | None = None
    arguments: type[BaseModel] | None = None
    """For a tool, the model of its arguments."""
    parameters: tuple[str, ...] = ()
    """The parameter that gets each of that model's fields, in order."""
    description: str = ""
    read_only: bool = False

    @property
    def label(self) -> str:
        """The words for it in a message, such as "the command /restart"."""
        if self.kind == "command":
            return f"the command /{self.name}"
        return f"the tool {self.name}" if self.kind == "tool" else f"the {self.kind} handler {self.name}"


def tool(app: str, name: str, function: Callable[..., object], *, read_only: bool, timeout_s: float) -> AppHandler:
    handler = AppHandler(app=app, kind="tool", name=name or _name_of(function), function=function, timeout_s=timeout_s)
    with _checking(handler):
        if not _TOOL_NAME.fullmatch(handler.name):
            raise ValueError("start its name with a letter, and use up to 40 letters, digits, _ and -")
        if not isinstance(read_only, bool):
            raise ValueError("read_only must be True or False")
        context_parameter, others = _parameters_of(function)
        return replace(
            handler,
            context_parameter=context_parameter,
            arguments=_model_of(handler.name, others),
            parameters=tuple(each.name for each in others),
            description=inspect.getdoc(function) or f"A tool of the app {app}.",
            read_only=read_only,
        )


def command(
    app: str,
    name: str,
    function: Callable[..., object],
    *,
    help: str,
    argument: str,
    for_approvers: bool,
    timeout_s: float,
) -> AppHandler:
    name = name.removeprefix("/") or _name_of(function)
    handler = AppHandler(app=app, kind="command", name=name, function=function, timeout_s=timeout_s)
    with _checking(handler):
        if not _COMMAND_NAME.fullmatch(name):
            raise ValueError("start its name with a letter, and use up to 32 lower-case letters, digits and _")
        if not isinstance(for_approvers, bool):
            raise ValueError("for_approvers must be True or False")
        context_parameter, others = _parameters_of(function)
        if len(others) > 1 or not all(map(_takes_text, others)):
            raise ValueError(
                "it can take only a Context, named ctx or annotated so, and one str for the command's words"
            )
        if len(help) > LONGEST_HELP or len(argument) > LONGEST_ARGUMENT:
            raise ValueError(f"help can have {LONGEST_HELP} characters, and argument {LONGEST_ARGUMENT}")
        first_line = (inspect.getdoc(function) or "").partition("\n")[0].removesuffix(".")[:LONGEST_HELP]
        shown = " ".join(help.split()) or first_line or f"A command of the app {app}"
        return replace(
            handler,
            context_parameter=context_parameter,
            words_parameter=others[0].name if others else "",
            command=Command(name=name, help=shown, argument=" ".join(argument.split()), for_approvers=for_approvers),
        )


def of_events(app: str, kind: Literal["on_event", "on_outcome"], function: Callable[..., object]) -> AppHandler:
    timeout_s = EVENT_TIMEOUT_S if kind == "on_event" else OUTCOME_TIMEOUT_S
    handler = AppHandler(app=app, kind=kind, name=_name_of(function), function=function, timeout_s=timeout_s)
    with _checking(handler):
        try:
            inspect.signature(function).bind("the event")
        except TypeError:
            raise ValueError("it must take one parameter, the event") from None
    return handler


@contextmanager
def _checking(handler: AppHandler) -> Iterator[None]:
    """Checks what every handler needs, and turns any error of the block into one that names the handler."""
    try:
        if not callable(handler.function):
            raise ValueError("it is not a function")
        if inspect.isgeneratorfunction(handler.function) or inspect.isasyncgenfunction(handler.function):
            raise ValueError("it must return, and not yield")
        if not 0 < handler.timeout_s <= LONGEST_TIMEOUT_S:
            raise ValueError(f"timeout_s must be above 0, and at most {LONGEST_TIMEOUT_S}")
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise Misconfigured(f"the app {handler.app} cannot add {handler.label}: {cause}") from None


def _name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _parameters_of(function: Callable[..., object]) -> tuple[str, list[Parameter]]:
    """Returns the name of the parameter that gets the `Context`, or an empty string, and the other parameters."""
    contexts = []
    others = []
    for parameter in inspect.signature(function, eval_str=True).parameters.values():
        if parameter.kind not in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
            raise ValueError("each parameter must have a name of its own, with no *args, **kwargs or /")
        types = parameter.annotation, *get_args(parameter.annotation)
        if Context in types or (parameter.name == "ctx" and parameter.annotation in (Parameter.empty, Any)):
            contexts.append(parameter.name)
        else:
            others.append(parameter)
    if len(contexts) > 1:
        raise ValueError("it can take only one Context")
    return "".join(contexts), others


def _takes_text(parameter: Parameter) -> bool:
    return parameter.annotation in (str, Any, Parameter.empty) or str in get_args(parameter.annotation)


def _model_of(name: str, parameters: list[Parameter]) -> type[BaseModel]:
    """Builds the model of a tool's arguments."""
    # The fields are numbered, since a parameter may have a name that pydantic keeps for itself, such as `schema`.
    fields: dict[str, Any] = {}
    for number, parameter in enumerate(parameters):
        annotation = Any if parameter.annotation is Parameter.empty else parameter.annotation
        default = ... if parameter.default is Parameter.empty else parameter.default
        fields[f"argument_{number}"] = Annotated[annotation, Field(alias=parameter.name)], default
    try:
        model = create_model(name, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)
        model.model_json_schema()
    except Exception as error:
        cause = str(error).partition(". ")[0]
        raise ValueError(f"a parameter has a type that JSON cannot carry ({cause})") from None
    return model
