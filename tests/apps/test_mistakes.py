"""A function that the hub could never call is refused where it is decorated, with the app's name and the cause."""

import socket

import pytest

from channelkit import App, Context, Misconfigured


def no_parameters(): ...
def two_words(one: str, two: str): ...
def a_number(ctx, count: int): ...
def any_arguments(**anything): ...
def a_socket(connection: socket.socket): ...
def an_unknown_type(thing: "Missing"): ...  # noqa: F821
def two_contexts(one: Context, two: Context): ...
async def yields(event):
    yield


@pytest.mark.parametrize(
    ("add", "cause"),
    [
        (lambda app: app.tool(any_arguments), "the tool any_arguments: each parameter must have a name"),
        (lambda app: app.tool(a_socket), "a type that JSON cannot carry"),
        (lambda app: app.tool(an_unknown_type), "'Missing' is not defined"),
        (lambda app: app.tool(two_contexts), "only one Context"),
        (lambda app: app.tool("_hook")(no_parameters), "start its name with a letter"),
        (lambda app: app.tool("a*")(no_parameters), "start its name with a letter"),
        (lambda app: app.tool(read_only="no")(no_parameters), "read_only must be True or False"),
        (lambda app: app.tool(timeout_s=0)(no_parameters), "timeout_s must be above 0"),
        (lambda app: app.tool(None), "it is not a function"),
        (lambda app: [app.tool(no_parameters) for _ in "12"], "adds the tool no_parameters twice"),
        (lambda app: [app.tool(f"t{n}")(no_parameters) for n in range(101)], "at most 100"),
        (lambda app: app.command("roll-back")(no_parameters), "the command /roll-back: start its name"),
        (lambda app: app.command(two_words), "and one str for the"),
        (lambda app: app.command(a_number), "and one str for the"),
        (lambda app: app.command(for_approvers=None)(no_parameters), "for_approvers must be True or False"),
        (lambda app: app.command(help="x" * 201)(no_parameters), "help can have 200"),
        (lambda app: app.on_event(no_parameters), "it must take one parameter"),
        (lambda app: app.on_outcome(two_words), "it must take one parameter"),
        (lambda app: app.on_event(yields), "it must return, and not yield"),
    ],
)
def test_it_is_refused(app, add, cause):
    with pytest.raises(Misconfigured) as refusal:
        add(app)
    assert str(refusal.value).startswith("the app ops ")
    assert cause in str(refusal.value)


@pytest.mark.parametrize("name", ["", "My App", "ops:app", None, "x" * 33])
def test_an_app_needs_a_plain_name(name):
    with pytest.raises(Misconfigured, match="cannot name an app"):
        App(name)


def test_a_decorator_returns_the_function_itself(app):
    def handler(event: str | None = None): ...

    for decorator in (app.tool, app.command, app.on_event, app.on_outcome, app.tool("a"), app.command("/b")):
        assert decorator(handler) is handler


@pytest.mark.parametrize("kind", ["tool", "command", "on_event", "on_outcome"])
def test_every_decorator_also_works_with_empty_brackets(app, kind):
    def handler(event: str): ...

    assert getattr(app, kind)()(handler) is handler
    assert [(each.kind, each.function) for each in app.handlers] == [(kind, handler)]
