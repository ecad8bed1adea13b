"""The webhook provider for the Standard Webhooks specification, and for Svix, which only renames its headers.

The GitLab provider also uses `check_secret` and `is_signed`, since GitLab's signing tokens follow this specification.
"""

import secrets
from base64 import b64encode

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from channelkit_bridges.webhook.providers.base import Delivery, Provider, RouteOptions
from channelkit_bridges.webhook.providers.fields import Fields

PREFIX = "whsec_"
"""The prefix of a signing secret. The rest of the secret is base64."""


class StandardWebhooks(Provider):
    """The sender signs the message's ID, the time and the body. Bodies of any layout get the default summary."""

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
    """Raises `ValueError` if the text cannot be used as a signing secret."""
    try:
        Webhook(secret)
    except (ValueError, EmptyWebhookSecretError):
        raise ValueError(f"the secret must be {PREFIX} and then base64") from None


def is_signed(delivery: Delivery, secret: str) -> bool:
    """Returns whether the delivery was signed with this secret. Raises `Unverified` if its time is too far from now."""
    headers = {f"webhook-{name}": _header(delivery, name) for name in ("id", "timestamp", "signature")}
    # The library checks the time too, but its error for a bad time cannot be told from that for a wrong signature.
    delivery.check_age(headers["webhook-timestamp"])
    try:
        Webhook(secret).verify(delivery.raw, headers, json_parse=False)
    except (WebhookVerificationError, ValueError):
        return False
    return True


def _header(delivery: Delivery, name: str) -> str:
    return delivery.header(f"webhook-{name}", f"svix-{name}")
