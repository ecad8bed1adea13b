"""Implements `channelkit setup webhook`, and writes the example commands that `start` and `demo` also print.

With options such as `--provider`, setup creates or changes a route, and tells the user what to enter at the service.
"""

import shlex
from collections.abc import Callable, Mapping

from channelkit import Guide, Misconfigured, Question
from channelkit_bridges.webhook.settings import Route, WebhookSettings

ROUTES_HINT = """\
For GitHub, Alertmanager, Sentry and others, add a route: channelkit setup webhook --provider github
For any service that has no provider of its own:          channelkit setup webhook --provider token --route NAME"""
_AUTHORS_HINT = """
What people write, such as a comment, is ignored unless the service names its author as an owner or a member, which
most do not. To list whose words count: channelkit setup webhook --route {name} --authors NAME,NAME"""
_ROUTE_KEYS = (
    Question("only", "Which events to pass on: all or failures."),
    Question("when", "A JMESPath condition on the body."),
    Question("prompt", "Your standing instruction to Claude for these events."),
    Question("session", "The name of the session that these events wait for."),
    Question("reply-to", "Where Claude's answer goes, such as telegram:111."),
    Question("notify", "When that chat sees the alert itself: unhandled, always or never."),
)
"""The options of `setup` that are saved unchanged, as the route's keys of the same names."""
QUESTIONS = (
    Question("provider", "Add a route for this service, such as github or sentry. For any other, give token."),
    Question("route", "The route's name, which is its path. By default, the provider's."),
    Question("secret", "The secret that the service made.", "secret"),
    Question("url", "The public address of your tunnel or edge, for the printed steps."),
    Question("authors", "Whose comments count, separated by commas."),
    *_ROUTE_KEYS,
)
"""All the options of `channelkit setup webhook`."""


def set_up_route(guide: Guide, settings: Callable[[], WebhookSettings], env: Mapping[str, str]) -> None:
    """Creates or changes the route that the options name, and prints the steps to take at the service.

    `settings` is a function because the settings must be read again after each save.
    """
    from channelkit_bridges.webhook.checks import NOT_YET_ISSUED
    from channelkit_bridges.webhook.providers import find

    name = (guide.given("route") or guide.given("provider") or "").strip("/")
    existing = settings().routes.get(name)
    provider_name = guide.given("provider") or (existing.provider if existing else None)
    if not provider_name:
        raise Misconfigured("name the service with --provider, or an existing route with --route")
    if existing and existing.provider != provider_name:
        raise Misconfigured(
            f"the route {name} already listens to {existing.provider}; choose another name with --route"
        )
    try:
        provider = find(provider_name)
    except ValueError as error:
        raise Misconfigured(str(error)) from None
    url = f"{_public_url(guide) or settings().url}/{name}"

    def save(values: Mapping[str, object]) -> Route:
        guide.save_settings({"routes": {name: values}})
        return settings().routes[name]

    values = {"provider": provider_name, **_given_keys(guide)}
    given_secret = guide.given("secret")
    if given_secret:
        values["secret"] = given_secret
        if existing:
            values["secret_env"] = None  # None removes the key, which the new secret replaces.
    elif not existing:
        prefix = NOT_YET_ISSUED if provider.issues_secret else ""
        values["secret"] = prefix + provider.new_secret()
    route = save(values)
    guide.say(f"{'Kept' if existing else 'Created'} the route {name}, as [webhook.routes.{name}] in config.toml.\n")
    guide.say(provider.steps.format(url=url, secret=route.secrets[0]))
    if provider.issues_secret and not given_secret and not existing:
        issued_secret = guide.ask("secret", "")
        if issued_secret:
            save({"secret": issued_secret})
    _give_advice(guide, name, settings().routes[name], env)


def _give_advice(guide: Guide, name: str, route: Route, env: Mapping[str, str]) -> None:
    """Says what may still keep a saved route from working, and how to try it."""
    from channelkit_bridges.webhook.checks import route_findings

    if route.load_provider().knows_authors and not route.authors:
        guide.say(_AUTHORS_HINT.format(name=name))
    if not guide.given("url"):
        guide.say(
            "\nIf the service is on the internet, it cannot reach that address without a tunnel or `channelkit edge`."
        )
    for finding in route_findings(name, route, env):
        guide.say(f"Warning: {finding.text}. {finding.remedy}")
    guide.say(f"To see what Claude would get for a saved body: channelkit dry-run {name} FILE")


def _given_keys(guide: Guide) -> dict[str, object]:
    """Returns the route's keys that were given as options, apart from its provider and its secret."""
    given = {question.name.replace("-", "_"): guide.given(question.name) for question in _ROUTE_KEYS}
    values: dict[str, object] = {key: value for key, value in given.items() if value is not None}
    authors = guide.given("authors")
    if authors is not None:
        values["authors"] = authors.replace(",", " ").split()
    return values


def _public_url(guide: Guide) -> str:
    """Returns the value of `--url` without a trailing slash, or "" if it was not given."""
    url = guide.given("url") or ""
    if url and not url.startswith(("https://", "http://")):
        raise Misconfigured("--url must start with https:// or http://")
    return url.rstrip("/")


def curl_examples(settings: WebhookSettings) -> str:
    """Returns `curl` commands that try the bridge out. They hold real tokens, so they are only for the terminal."""

    def curl(sender: str | None, *arguments: str) -> str:
        header = ["-H", f"Authorization: Bearer {settings.senders[sender].token.get_secret_value()}"] if sender else []
        return f"  {shlex.join(['curl', *header, *arguments])}"

    names = list(settings.senders) if settings.auth != "none" else []
    approver = next((name for name in names if name in settings.approvers), None)
    sender = next((name for name in names if name not in settings.approvers), approver)
    lines = [
        "Send an alert, from another terminal:",
        curl(sender, "-d", "build failed on main", f"{settings.url}/"),
        "Watch Claude's answers to it:",
        curl(sender, "-N", f"{settings.url}/events"),
    ]
    if approver:
        lines += [
            "Watch permission prompts, and answer one by its five-letter ID. This second token can allow any command:",
            curl(approver, "-N", f"{settings.url}/events"),
            curl(approver, "-d", "yes abcde", f"{settings.url}/"),
        ]
    others = [name for name in names if name not in (sender, approver)]
    if others:
        lines += [
            "Other senders' tokens:",
            *(f"  {name}  {settings.senders[name].token.get_secret_value()}" for name in others),
        ]
    return "\n".join(lines)
