"""Verifies, filters and summarises the webhooks that are posted to a route.

A route is a path that listens to one service, and its provider is the class that knows that service's signatures and
bodies. `WebhookReceiver` keeps one `Endpoint` for each configured route, and `channelkit dry-run` uses one too.
"""

import hashlib
import json
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from channelkit import Attachment, Message, Part, Report, Unavailable
from channelkit_bridges.http_server import HttpRefusal
from channelkit_bridges.webhook import forms, json_bodies
from channelkit_bridges.webhook.authorization import BASIC_CHALLENGE, may_ask_for_a_password
from channelkit_bridges.webhook.bodies import as_text
from channelkit_bridges.webhook.echoed_secrets import SecretRemover
from channelkit_bridges.webhook.evaluator import EvaluationFailed, Evaluator, HelperUnavailable
from channelkit_bridges.webhook.providers import Delivery, Fields, Summary, Unverified
from channelkit_bridges.webhook.settings import ROUTE_PREFIX, WebhookSettings

log = logging.getLogger(__name__)

_GOOD_NEWS = re.compile(
    r"\b(?<!not )(?:(?P<run>success(?:ful)?|succeeded|passed|fixed|green)|resolved|recovered|ok|up|healthy)\b",
    re.IGNORECASE,
)
_CLOSED = ("fixed", "resolved", "closed", "dismissed", "auto_dismissed")
"""The states of a security alert that needs nobody."""


@dataclass(frozen=True, slots=True)
class Ignored:
    """A ping, or a webhook that a filter dropped. Claude does not get it, and the sender is told the reason."""

    reason: str
    for_its_incident: Message | None = None
    """The hub must still be given this, since it may say that an open incident has recovered."""


class Endpoint:
    """One configured route, with its provider, its filters and its template."""

    def __init__(self, name: str, settings: WebhookSettings) -> None:
        self._name = name
        self._route = route = settings.routes[name]
        self._digest = settings.digest if route.digest is None else route.digest
        self._condition = Evaluator("conditions", "reason_to_ignore", route.when) if route.when.strip() else None
        self._template = Evaluator("templates", "render", route.template) if route.template else None
        self.uses_helper_process = bool(self._condition or self._template)
        """If this is true, `to_message` blocks while another process evaluates the condition or the template."""
        self.provider = route.load_provider()
        self._remover = SecretRemover(route.secrets if self.provider.takes_password else ())

    def check_before_reading(self, headers: Mapping[str, str], query: Mapping[str, str]) -> None:
        """Raises `HttpRefusal` if the request cannot be the service's, whatever its body holds."""
        wanted = self.provider.proof_headers
        if wanted and not any(map(headers.get, wanted)):
            raise self._refusal(f"no {' or '.join(wanted)} header: give the sender this route's secret", headers)
        if self.provider.takes_any_body:
            self.verify(Delivery(b"", headers, query))

    def verify(self, delivery: Delivery) -> None:
        """Raises `HttpRefusal` unless one of the route's secrets verifies the delivery."""
        cause = "wrong signature or token: the sender's secret is not this route's, or the body changed on the way"
        if self.provider.takes_any_body:
            cause = "no token or a wrong one: send this route's secret as a bearer token, a Basic password or ?token="
        for secret in self._route.secrets:
            try:
                if self.provider.verify(delivery, secret):
                    return
            except Unverified as error:
                cause = str(error)
        raise self._refusal(cause, delivery.headers)

    def to_message(self, delivery: Delivery) -> Message | Ignored:
        """Returns the message for Claude, or the reason why there is none. It does not verify the delivery.

        It raises `HttpRefusal` if the body cannot be read, and `Unavailable` if the process that evaluates the route's
        condition cannot run.
        """
        value, original, files = self._read(delivery)
        body = Fields(value)
        summary = self.provider.summarise(delivery, body)
        if summary.confirm_url:  # No alert comes until it is confirmed, so no filter applies.
            return replace(self._message(delivery, body, summary, summary.title, ""), confirm_url=summary.confirm_url)
        reason = self._reason_to_ignore(summary, value)
        if not reason:
            text = self._text(summary, value)
            message = self._message(delivery, body, summary, text, "" if original.strip() == text else original)
            return replace(message, attachments=tuple(files)) if files else message
        if not summary.cause or summary.ping or summary.author:
            return Ignored(reason)
        message = self._message(delivery, body, summary, summary.title, "")
        has_news = message.report and message.report.parts
        return Ignored(reason, replace(message, resolves=True) if has_news else None)

    def _refusal(self, cause: str, headers: Mapping[str, str]) -> HttpRefusal:
        asks = self.provider.takes_password and may_ask_for_a_password("POST", headers)
        return HttpRefusal(401, cause, {"WWW-Authenticate": BASIC_CHALLENGE} if asks else None)

    def _read(self, delivery: Delivery) -> tuple[object, str, list[Attachment]]:
        """Returns the parsed body, the text to store as its original, and its files. None of them holds a secret."""
        secret_fields = self.provider.secret_fields
        if not self.provider.takes_any_body:
            try:
                content = self.provider.content(delivery)
            except ValueError as error:
                raise HttpRefusal(400, f"the body is unreadable: {error}") from None
            # This body is always decoded as UTF-8. The charset header is not signed, and another charset would turn the
            # same signed bytes into different text.
            return *json_bodies.parse(self._remover.from_text(as_text(content)), secret_fields), []
        text, in_the_form = forms.read(delivery.raw, delivery.header("Content-Type"))
        value, original = json_bodies.parse(self._remover.from_text(text), secret_fields, unpacks=True)
        in_the_json = [] if in_the_form else forms.take_files_from(value)
        if in_the_json:
            original = json.dumps(value, ensure_ascii=False)
        return value, original, list(map(self._remover.from_file, in_the_form or in_the_json))

    def _message(self, delivery: Delivery, body: Fields, summary: Summary, text: str, original: str) -> Message:
        identities = dict.fromkeys((*self.provider.identities(delivery, body), delivery.header("Idempotency-Key")))
        sender = ROUTE_PREFIX + self._name
        message = Message(
            f"{text}\n{summary.fork_warning}" if summary.fork_warning else text,
            sender,
            meta=summary.attributes | {"route": self._name},
            dedupe_keys=tuple(f"{sender}\x1f{_short_hash(identity)}" for identity in identities if identity),
            bot=True,
            digest_key=sender if self._digest else "",
            title="" if self._template else summary.title,
            repo_id=summary.repo_id,
            cause=_short_hash(summary.cause) if summary.cause else "",
            report=self._report(summary, text),
            original=original,
        )
        return self._route.applied_to(message)

    def _report(self, summary: Summary, text: str) -> Report | None:
        """Returns what the webhook says about its cause, or None if the hub must work that out from the message."""
        report = summary.report
        if report and self._template:
            # A template may be there to keep some of the body out of the chat. So the card gets only its words.
            unnamed = tuple(replace(each, label="") for each in report.parts)
            return replace(report, parts=unnamed, name="", detail=text, link="")
        if report or not self.provider.knows_failures:
            return report
        if summary.failed:
            return Report((Part(True, occurrence=text),), detail=text)
        if not summary.cause:
            # An event that is no problem at all, such as a push, must not become an incident and wake someone.
            is_a_problem = summary.meta.get("severity") and summary.meta.get("status") not in _CLOSED
            return None if is_a_problem else Report()
        has_recovered = _GOOD_NEWS.search(summary.meta.get("status") or summary.title)
        if not has_recovered:
            return Report()
        return Report((Part(False),), is_run=bool(has_recovered["run"]))

    def _text(self, summary: Summary, body: object) -> str:
        """Returns the output of the route's template, or the summary if there is no template or its output is empty."""
        text = "\n".join(filter(None, (summary.title, *summary.lines)))
        if not self._template:
            return text
        try:
            return self._template.evaluate(body, summary.event, text) or text
        except EvaluationFailed as failure:  # The event must not be lost, so Claude gets the summary and a note.
            log.warning("the template of the route %s failed: %s", self._name, failure)
            return f"{text}\n(The route's template failed on this body: {failure}.)"

    def _reason_to_ignore(self, summary: Summary, body: object) -> str:
        """Returns why the webhook is ignored, or "" if it passes all the route's filters."""
        if summary.ping:
            return "it is a ping"
        author = summary.author
        if author and not self.provider.trusts(author):
            return f"its author, {author.name or author.id or 'who is not named'}, is not in `authors`"
        if self._route.only == "failures" and not summary.failed:
            reason = 'it is not a failure, and the route has `only = "failures"`'
        else:
            reason = self._unmet_condition(body)
        if reason and isinstance(body, str):
            return "the body is not JSON, which `only` and `when` need"
        return reason

    def _unmet_condition(self, body: object) -> str:
        """Returns why the body does not meet the route's `when`, or "" if it does or there is no condition.

        A condition that cannot be evaluated counts as not met, because it may be what keeps strangers' events out.
        """
        try:
            return self._condition.evaluate(body) if self._condition else ""
        except EvaluationFailed as failure:
            log.warning("the `when` of the route %s failed: %s", self._name, failure)
            reason = f"`when` could not be evaluated for this body: {failure}"
            if isinstance(failure, HelperUnavailable):
                raise Unavailable(reason) from None
            return reason


def _short_hash(identity: str) -> str:
    """Returns a hash of an ID, which has a fixed length and is plain ASCII whatever the sender put in the ID."""
    return hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()[:32]
