"""The webhook provider named `hmac`, for any sender that can sign its body with HMAC-SHA256."""

from base64 import b64encode

from channelkit_bridges.webhook.providers.base import Delivery, Provider, RouteOptions, equal_in_constant_time
from channelkit_bridges.webhook.providers.fields import Fields


class GenericHmac(Provider):
    """Verifies a signature in hexadecimal or base64, and uses the default summary.

    If the route has a `timestamp_header`, the sender must sign `<time>.<body>`.
    """

    options = ("header", "timestamp_header")
    knows_failures = False
    steps = """\
Have the sender sign each body with HMAC-SHA256, and send the result as hex or base64:
  URL:     {url}
  Secret:  {secret}
  Header:  X-Signature, or the one named by the route's `header`"""

    def __init__(self, route: RouteOptions) -> None:
        super().__init__(route)
        self.proof_headers = (route.header or "X-Signature",)

    def verify(self, delivery: Delivery, secret: str) -> bool:
        if self.route.timestamp_header:
            delivery.check_age(delivery.header(self.route.timestamp_header))
        given = delivery.header(*self.proof_headers).removeprefix("sha256=")
        mac = delivery.mac(secret, self._signed_prefix(delivery))
        is_hex_mac = equal_in_constant_time(mac.hex(), given.lower())
        return is_hex_mac or equal_in_constant_time(b64encode(mac).decode(), given)

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        """Returns all that was signed, so the same body with another signed time counts as a new event."""
        return (self._signed_prefix(delivery) + delivery.fingerprint,)

    def _signed_prefix(self, delivery: Delivery) -> str:
        """Returns the text that the sender signs ahead of the body."""
        return f"{delivery.header(self.route.timestamp_header)}." if self.route.timestamp_header else ""
