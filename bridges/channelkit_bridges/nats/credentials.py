"""Turns the `[nats]` settings into the login and TLS options with which a hub or the edge connects to NATS."""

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
    """Returns keyword arguments for nats-py's `connect`. Raises `Misconfigured` if a named file cannot be used."""
    return _login_options(settings) | _tls_options(settings)


def may_be_unencrypted(settings: NatsSettings) -> bool:
    """Returns whether the settings allow a connection to another machine without TLS."""
    has_plain_remote_server = any(
        server.scheme in ("nats", "ws") and not is_loopback(server.hostname or "") for server in settings.servers
    )
    return has_plain_remote_server and not (settings.ca_file or settings.cert_file)


def _login_options(settings: NatsSettings) -> dict[str, Any]:
    """Returns the first login that is set: `creds_file`, then `user` and `password`, then credentials in the URL."""
    if settings.creds_file:
        try:
            text = Path(settings.creds_file).expanduser().read_text(errors="replace")
        except OSError as error:
            raise Misconfigured(f"nats.creds_file: {settings.creds_file}: {error.strerror}") from None
        # nats-py would loop for ever on a file that lacks the first of these two lines.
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


def _tls_options(settings: NatsSettings) -> dict[str, Any]:
    ca, cert, key = (os.path.expanduser(path) for path in (settings.ca_file, settings.cert_file, settings.key_file))
    if not (ca or cert):
        return {}
    setting_names = "nats.ca_file"  # An error names the settings whose files were being read.
    try:
        context = ssl.create_default_context(cafile=ca or None)
        if cert:
            setting_names = "nats.cert_file and nats.key_file"
            # The empty password makes an encrypted key fail, where OpenSSL would otherwise prompt for one.
            context.load_cert_chain(cert, key or None, password="")
    except OSError as error:
        reason = "expected unencrypted PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise Misconfigured(f"{setting_names} cannot be read: {reason}") from None
    return {"tls": context}
