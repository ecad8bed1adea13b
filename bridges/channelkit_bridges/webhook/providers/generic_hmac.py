"""Any sender that signs its body with HMAC-SHA256."""

from base64 import b64encode

from channelkit_bridges.webhook.providers.base import Delivery, Provider, RouteOptions, same
from channelkit_bridges.webhook.providers.fields import Fields


class GenericHmac(Provider):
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
        mac = delivery.mac(secret, self._before(delivery))
        return same(mac.hex(), given.lower()) or same(b64encode(mac).decode(), given)

    def identities(self, delivery: Delivery, body: Fields) -> tuple[str, ...]:
        """All that is signed, so the same text at another time is another event."""
        return (self._before(delivery) + delivery.fingerprint,)

    def _before(self, delivery: Delivery) -> str:
        return f"{delivery.header(self.route.timestamp_header)}." if self.route.timestamp_header else ""
