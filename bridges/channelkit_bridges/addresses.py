"""Helpers for host names and addresses, which bridges use to check their settings and to print their own URL."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Returns whether `host` is "localhost" or a loopback IP address. It does not look any name up."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def local_url(host: str, port: int) -> str:
    """Returns the URL at which a program on this machine reaches a server that listens on `host` and `port`."""
    reachable = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"
