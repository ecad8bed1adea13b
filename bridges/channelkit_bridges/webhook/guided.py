"""`channelkit setup webhook --provider NAME`: creates or changes a route, and says what to paste where."""

from collections.abc import Callable, Mapping

from channelkit import Guide, Misconfigured, Question
from channelkit_bridges.webhook.settings import Route, WebhookSettings

ROUTES_HINT = "For GitHub, Alertmanager, Sentry and others, add a route: channelkit setup webhook --provider github"
_ROUTE_KEYS = (
    Question("only", "Which events to pass on: all or failures."),
    Question("when", "A JMESPath condition on the body."),
    Question("prompt", "Your standing instruction to Claude for these events."),
    Question("session", "The name of the session that these events wait for."),
    Question("reply-to", "Where Claude's answer goes, such as telegram:111."),
    Question("notify", "When that chat sees the alert itself: unhandled, always or never."),
)
QUESTIONS = (
    Question("provider", "Add a route for this service, such as github, gitlab, alertmanager or sentry."),
    Question("route", "The route's name, which is its path. By default, the provider's."),
    Question("secret", "The secret that the service made.", "secret"),
    Question("url", "The public address of your tunnel or edge, for the printed steps."),
    Question("authors", "Whose comments count, separated by commas."),
    *_ROUTE_KEYS,
)


def add_route(guide: Guide, settings: Callable[[], WebhookSettings], env: Mapping[str, str]) -> None:
    from channelkit_bridges.webhook.checks import NOT_YET_ISSUED, route_findings
    from channelkit_bridges.webhook.providers import find

    name = (guide.given("route") or guide.given("provider") or "").strip("/")
    known = settings().routes.get(name)
    if not (provider_name := guide.given("provider") or (known and known.provider)):
        raise Misconfigured("name the service with --provider, or an existing route with --route")
    if known and known.provider != provider_name:
        raise Misconfigured(f"the route {name} already listens to {known.provider}; choose another name with --route")
    try:
        provider = find(provider_name)
    except ValueError as error:
        raise Misconfigured(str(error)) from None
    url = f"{_public_url(guide) or settings().url}/{name}"

    def save(values: Mapping[str, object]) -> Route:
        guide.save_settings({"routes": {name: values}})
        return settings().routes[name]

    values = {"provider": provider_name, **_given_keys(guide)}
    if secret := guide.given("secret"):
        values |= {"secret": secret} | ({"secret_env": None} if known else {})
    elif not known:
        values["secret"] = NOT_YET_ISSUED * provider.issues_secret + provider.new_secret()
    route = save(values)
    guide.say(f"{'Kept' if known else 'Created'} the route {name}, as [webhook.routes.{name}] in config.toml.\n")
    guide.say(provider.steps.format(url=url, secret=route.secrets[0]))
    if provider.issues_secret and not (secret or known) and (secret := guide.ask("secret", "")):
        save({"secret": secret})
    if not guide.given("url"):
        guide.say("\nA service on the internet cannot reach that address: put a tunnel or `channelkit edge` in front.")
    for finding in route_findings(name, settings().routes[name], env):
        guide.say(f"Warning: {finding.text}. {finding.remedy}")
    guide.say(f"To see what Claude would get for a saved body: channelkit dry-run {name} FILE")


def _given_keys(guide: Guide) -> dict[str, object]:
    given = {question.name.replace("-", "_"): guide.given(question.name) for question in _ROUTE_KEYS}
    values: dict[str, object] = {key: value for key, value in given.items() if value is not None}
    if (authors := guide.given("authors")) is not None:
        values["authors"] = authors.replace(",", " ").split()
    return values


def _public_url(guide: Guide) -> str:
    url = guide.given("url") or ""
    if url and not url.startswith(("https://", "http://")):
        raise Misconfigured("--url must start with https:// or http://")
    return url.rstrip("/")
