"""What every HTTP client of a bridge needs: its proxy, errors that hold no secret, and a cap on downloads."""

import contextlib
import urllib.request
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping
from urllib.parse import urlsplit

from channelkit.api.errors import Misconfigured, Rejected, Retry


def proxy_for(url: str, env: Mapping[str, str], *, http_only: bool = False) -> str | None:
    """Returns the proxy for an HTTP or WebSocket address, or None if it should be reached directly.

    It follows `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`. Pass the bridge's `env`, which is not the hub
    process's own. Set `http_only` for a client that cannot use SOCKS, such as aiohttp. Any other kind of proxy then
    raises `Misconfigured`.
    """

    def variable(name: str) -> str:
        return env.get(name) or env.get(name.upper(), "")

    address = urlsplit(url)
    if urllib.request.proxy_bypass_environment(address.netloc, {"no": variable("no_proxy")}):  # type: ignore[attr-defined]
        return None
    proxy = variable("https_proxy" if address.scheme in ("https", "wss") else "http_proxy") or variable("all_proxy")
    if not proxy:
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if http_only and not proxy.lower().startswith(("http://", "https://")):
        raise Misconfigured(
            "this bridge connects only through an HTTP proxy, and not a SOCKS proxy; set HTTPS_PROXY to an HTTP one"
        )
    return proxy


class Unreachable(Retry):
    """A network error. Its text is `problem`, followed by a short cause.

    The original error's text is left out, since aiohttp quotes whole addresses, which can hold a token or a proxy's
    password.
    """

    def __init__(self, problem: str, error: BaseException) -> None:
        super().__init__(f"{problem} ({_cause(error)}); check the network and any proxy")

    @classmethod
    @contextlib.contextmanager
    def on_network_error(cls, problem: str) -> Iterator[None]:
        """Returns a context manager that raises `Unreachable` in place of aiohttp's errors, a lost connection or a
        timeout.
        """
        import aiohttp  # It is slow to import, and most users of this module never need it.

        try:
            yield
        except (aiohttp.ClientError, ConnectionError, TimeoutError) as error:
            raise cls(problem, error) from None


def _cause(error: BaseException) -> str:
    import aiohttp

    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"HTTP {error.status} from the proxy"
    if isinstance(error, aiohttp.ClientResponseError):
        return f"HTTP {error.status}"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"{error.host}:{error.port}: {error.strerror or type(error).__name__}"
    return type(error).__name__


async def capped(chunks: AsyncIterable[bytes], most_bytes: int) -> AsyncIterator[bytes]:
    """Passes on a download's chunks, and raises `Rejected` in place of the one that would exceed `most_bytes`."""
    size = 0
    async for chunk in chunks:
        size += len(chunk)
        if size > most_bytes:
            raise Rejected(f"the file is larger than {most_bytes // 2**20} MiB")
        yield chunk
