"""A refused post, in words for the user. None of them comes from the request, which may be a stranger's."""

from aiohttp import web

from channelkit import Unavailable
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook.settings import WebhookSettings

_SEE_THE_SENDER = "the sender's own log has our answer, which names the cause"
_OTHER = {400: "whose body was unreadable", 408: "that arrived too slowly", 413: "that was too large"}


def explain(
    settings: WebhookSettings, request: web.BaseRequest, error: HttpRefusal | Unavailable
) -> tuple[str, str] | None:
    """What was refused, and the remedy. None for a verdict, whose sender is a person and has been told."""
    route = name if (name := request.path.strip("/")) in settings.routes else ""
    post = f"a post to /{route}" if route else "a post"
    if isinstance(error, Unavailable) or error.status == 503:
        return f"{post} that could not be taken just then", f"its sender must try again ({error})"
    if error.status == 401 and route:
        return f"{post} that failed its check", f"{error}. `channelkit setup webhook --route {route}` prints the secret"
    if error.status == 401 and request.headers.get("Authorization", "").partition(" ")[2].strip():
        return f"{post} with a wrong token", "give its sender a current one, which `channelkit open` prints"
    if error.status == 401:
        return f"{post} with no token", "give its sender one from `channelkit open`, or correct its route's path"
    if error.status == 403 and settings.auth == "none":
        return f"{post} from outside", 'remove auth = "none", and give its sender a token'
    return (f"{post} {_OTHER[error.status]}", _SEE_THE_SENDER) if error.status in _OTHER else None
