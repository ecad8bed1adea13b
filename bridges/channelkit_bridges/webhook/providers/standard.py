"""Standard Webhooks, and Svix, which sends the same headers under its own name."""

import secrets
from base64 import b64encode

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from channelkit_bridges.webhook.providers.base import Delivery, Provider, RouteOptions
from channelkit_bridges.webhook.providers.fields import Fields

PREFIX = "whsec_"


class StandardWebhooks(Provider):
    proof_headers = ("webhook-signature", "svix-signature")
    knows_failures = False
    steps = """\
Add an endpoint in the sending service:
  URL:             {url}
  Signing secret:  {secret}
If the service makes its own secret, run this command again with --secret and that value."""

    def __init__(self, route: RouteOptions) -> None:
        super().__init__(route)
        for secret in route.secrets:
            check_secret(secret)

    @classmethod
    def new_secret(cls) -> str:
        return PREFIX + b64encode(secrets.token_bytes(32)).decode()

    def verify(self, delivery: Delivery, secret: str) -> bool:
        return is_signed(delivery, secret)

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        return (_header(delivery, "id"),)


def check_secret(secret: str) -> None:
    try:
        Webhook(secret)
    except (ValueError, EmptyWebhookSecretError):
        raise ValueError(f"the secret must be {PREFIX} and then base64") from None


def is_signed(delivery: Delivery, secret: str) -> bool:
    headers = {f"webhook-{name}": _header(delivery, name) for name in ("id", "timestamp", "signature")}
    # The library checks this too, but its refusal cannot be told from a wrong signature.
    delivery.check_age(headers["webhook-timestamp"])
    try:
        Webhook(secret).verify(delivery.raw, headers, json_parse=False)
    except (WebhookVerificationError, ValueError):
        return False
    return True


def _header(delivery: Delivery, name: str) -> str:
    return delivery.header(f"webhook-{name}", f"svix-{name}")
