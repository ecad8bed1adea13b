"""How a connection to NATS proves itself and is encrypted."""

import os
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from nats.aio.client import RawCredentials

from channelkit import Misconfigured
from channelkit_bridges.addresses import is_loopback
from channelkit_bridges.nats.settings import NatsSettings


def connect_options(settings: NatsSettings) -> dict[str, Any]:
    """For nats-py's `connect`. Raises `Misconfigured` for a file that cannot be used."""
    return _login(settings) | _tls(settings)


def is_exposed(settings: NatsSettings) -> bool:
    """Whether the settings allow a connection to another machine without TLS."""
    plain = any(each.scheme in ("nats", "ws") and not is_loopback(each.hostname or "") for each in settings.servers)
    return plain and not (settings.ca_file or settings.cert_file)


def _login(settings: NatsSettings) -> dict[str, Any]:
    if settings.creds_file:
        try:
            text = Path(settings.creds_file).expanduser().read_text(errors="replace")
        except OSError as error:
            raise Misconfigured(f"nats.creds_file: {settings.creds_file}: {error.strerror}") from None
        # nats-py reads for ever if the first of these is missing.
        if "BEGIN NATS USER JWT" not in text or "BEGIN USER NKEY SEED" not in text:
            raise Misconfigured(f"nats.creds_file: {settings.creds_file} does not hold a user's JWT and seed")
        return {"user_credentials": RawCredentials(text)}
    if settings.password:
        return {"user": settings.user, "password": settings.password.get_secret_value()}
    for server in settings.servers:
        if server.username and server.password:
            return {"user": unquote(server.username), "password": unquote(server.password)}
        if server.username:
            return {"token": unquote(server.username)}
    return {}


def _tls(settings: NatsSettings) -> dict[str, Any]:
    ca, cert, key = (os.path.expanduser(path) for path in (settings.ca_file, settings.cert_file, settings.key_file))
    if not (ca or cert):
        return {}
    keys = "nats.ca_file"
    try:
        context = ssl.create_default_context(cafile=ca or None)
        if cert:
            keys = "nats.cert_file and nats.key_file"
            context.load_cert_chain(cert, key or None, password="")
    except OSError as error:
        reason = "expected unencrypted PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise Misconfigured(f"{keys} cannot be read: {reason}") from None
    return {"tls": context}
