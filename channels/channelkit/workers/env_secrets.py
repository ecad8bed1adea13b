"""Tells the secrets in a worker's `env_file` from its ordinary settings.

A secret is masked wherever it appears. So a setting such as `AWS_PROFILE=production` must not count as one, or no card
could show the word "production". Whatever is not known to be an ordinary setting is a secret.
"""

import re
from urllib.parse import parse_qsl, urlsplit

from channelkit.masking import credentials_in
from channelkit.masking.names import Suspicion, suspicion_of
from channelkit.masking.values import is_path, looks_random

_NAMES_SOMETHING = re.compile(
    r"""(?:.*_)?(?:REGION|LOCATION|ZONE|PROFILE|PROJECT|MODEL|RESOURCE|HOSTNAME|PROXY|ENV|ENVIRONMENT|MODE|LEVEL
    |STAGE|CONTEXT|CLUSTER|NAMESPACE)(?:_ID|_NAME)?
    | VERTEX_REGION_.* | TZ | LANG | LC_.* | .*(?:PATH|DIR|FILE|HOME|HOST)""",
    re.VERBOSE,
)
_TAKES_A_NUMBER = re.compile(r"TIMEOUT|MAX_|LIMIT|_MS$|_TOKENS$|PORT$")
_SWITCH = re.compile(r"true|false|enabled|disabled", re.IGNORECASE)
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]*://\S+")


def secrets_of(name: str, value: str) -> list[str]:
    """Returns what to keep secret of one variable: nothing, all of its value, or the credentials within it."""
    carries_a_credential = suspicion_of(name) is Suspicion.ANY_VALUE
    if _ADDRESS.fullmatch(value):
        return [value, *_secrets_in_address(value)] if carries_a_credential else _secrets_in_address(value)
    if _SWITCH.fullmatch(value) or (value.startswith(("/", "~/", "./", "../")) and is_path(value)):
        return []
    if not carries_a_credential and _is_ordinary(name.upper(), value):
        return credentials_in(value)
    return [value, *credentials_in(value)]


def _is_ordinary(name: str, value: str) -> bool:
    if value.isdecimal() and _TAKES_A_NUMBER.search(name):
        return True
    return bool(_NAMES_SOMETHING.fullmatch(name)) and "@" not in value.partition(":")[2]


def _secrets_in_address(address: str) -> list[str]:
    """Returns the credentials that an address may have in its login, its path or its query. Its host is no secret."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return [address]
    pieces = [parts.username or "", *parts.path.split("/"), *(value for _, value in parse_qsl(parts.query))]
    return [parts.password or "", *filter(looks_random, pieces), *credentials_in(address)]
