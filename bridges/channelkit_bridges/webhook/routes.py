"""What a named route does with a request: verify, filter, summarise."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass

from channelkit import Message, Unavailable
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook import documents
from channelkit_bridges.webhook.bodies import as_text
from channelkit_bridges.webhook.pattern_runner import NoHelper, Pattern, PatternFailed
from channelkit_bridges.webhook.providers import Delivery, Fields, Summary, Unverified
from channelkit_bridges.webhook.providers.base import FORK_WARNING
from channelkit_bridges.webhook.settings import ROUTE_PREFIX, WebhookSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Ignored:
    reason: str


class Endpoint:
    def __init__(self, name: str, settings: WebhookSettings) -> None:
        self._name = name
        self._route = route = settings.routes[name]
        self._digest = settings.digest if route.digest is None else route.digest
        self._condition = Pattern("conditions", "objection", route.when) if route.when.strip() else None
        self._template = Pattern("templates", "render", route.template) if route.template else None
        self.has_patterns = bool(self._condition or self._template)
        """If so, `read` waits for another process."""
        self.provider = route.load_provider()

    def screen(self, headers: Mapping[str, str]) -> None:
        """Refuse what needs no look at the body."""
        wanted = self.provider.proof_headers
        if wanted and not any(map(headers.get, wanted)):
            raise HttpRefusal(401, f"no {' or '.join(wanted)} header: give the sender this route's secret")

    def verify(self, delivery: Delivery) -> None:
        cause = "wrong signature or token: the sender's secret is not this route's, or the body changed on the way"
        for secret in self._route.secrets:
            try:
                if self.provider.verify(delivery, secret):
                    return
            except Unverified as error:
                cause = str(error)
        raise HttpRefusal(401, cause)

    def read(self, delivery: Delivery) -> Message | Ignored:
        """For a delivery that is verified, or that `dry-run` made up."""
        try:
            content = self.provider.content(delivery)
        except ValueError as error:
            raise HttpRefusal(400, f"the body is unreadable: {error}") from None
        # Always UTF-8: a charset is not signed, and another one would make other text of the same bytes.
        value, original = documents.parse(as_text(content), self.provider.secret_fields)
        body = Fields(value)
        summary = self.provider.summarise(delivery, body)
        if reason := self._objection(summary, value):
            return Ignored(reason)
        text = self._text(summary, value)
        identities = dict.fromkeys((*self.provider.identities(delivery, body), delivery.header("Idempotency-Key")))
        sender, route = ROUTE_PREFIX + self._name, self._route
        message = Message(
            f"{text}\n{FORK_WARNING}" if summary.fork else text,
            sender,
            meta=summary.attributes | {"route": self._name},
            dedupe_keys=tuple(f"{sender}\x1f{_short(identity)}" for identity in identities if identity),
            bot=True,
            digest_key=sender if self._digest else "",
            title="" if self._template else summary.title,
            cause=summary.cause and _short(summary.cause),
            original="" if original.strip() == text else original,
        )
        return route.applied_to(message)

    def _text(self, summary: Summary, body: object) -> str:
        text = "\n".join(filter(None, (summary.title, *summary.lines)))
        try:
            return (self._template and self._template.apply(body, summary.event, text)) or text
        except PatternFailed as failure:  # The event must not be lost, so the summary stands in.
            log.warning("the template of the route %s failed: %s", self._name, failure)
            return f"{text}\n(The route's template failed on this body: {failure}.)"

    def _objection(self, summary: Summary, body: object) -> str:
        if summary.ping:
            return "it is a ping"
        if (author := summary.author) and not self.provider.trusts(author):
            return f"its author, {author.name or author.id or 'who is not named'}, is not in `authors`"
        if self._route.only == "failures" and not summary.failed:
            reason = 'it is not a failure, and the route has `only = "failures"`'
        else:
            reason = self._unmet_condition(body)
        return "the body is not JSON, which `only` and `when` need" if reason and isinstance(body, str) else reason

    def _unmet_condition(self, body: object) -> str:
        """It fails closed, since it may be what keeps strangers' events out."""
        try:
            return self._condition.apply(body) if self._condition else ""
        except PatternFailed as failure:
            log.warning("the `when` of the route %s failed: %s", self._name, failure)
            reason = f"`when` could not be evaluated for this body: {failure}"
            if isinstance(failure, NoHelper):
                raise Unavailable(reason) from None
            return reason


def _short(identity: str) -> str:
    """Of one length and plain ASCII, whatever the sender put in its ID."""
    return hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()[:32]
