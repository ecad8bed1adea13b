"""Recognises a file that holds a secret, by its name or by its content. Such a file is never sent to a chat."""

import re
from pathlib import PurePath

from channelkit.api.redaction import redact

# A private key's first lines, or a token, fit into this many bytes. Chunks of a file overlap by this much when they are
# searched.
LONGEST_MARK_BYTES = 4096
_FOLDERS = {".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".git"}
_NAME = re.compile(
    r"""\.env([._-].*|rc)? | \.dev\.vars | id_(rsa|dsa|ecdsa|ed25519)(_sk)?
    | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|credentials\.json)
    | \.(vault-token|my\.cnf|s3cfg) | (.*[._-])?kubeconfig([._-](ya?ml|json))? | credentials
    | (.*[._-])?(secrets?|credentials)\.(ya?ml|json|toml|ini|properties)
    | .*\.(env|key|p12|pfx|jks|keystore|ppk|kdbx|tfstate|tfvars|tfvars\.json)""",
    re.VERBOSE | re.DOTALL,
)
# Files with these names are templates, and hold no real secret.
_EXAMPLE = re.compile(
    r"\.env.*[._-](example|sample|template|dist)|(example|sample|template)[._-](env|tfvars|secrets?\.\w+)"
)
# This matches what editors, file managers and people add to the name of a copy.
_BACKUP_MARKS = re.compile(r"^#|([#~]| copy( \d+)?|(\.\d+)?\.(bak|backup|old|orig|save))+$")
# The start of the key's body must follow, so that code which only mentions the header is allowed.
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY( BLOCK)?-----.{1,200}?[A-Za-z0-9+/]{40}", re.DOTALL)
# The values of a Kubernetes secret can have any name, so masking would not find them.
_KUBERNETES_SECRET = re.compile(rb"""\bkind"?: ?["']?Secret\b""")
_KUBERNETES_DATA = re.compile(rb"""\b(data|stringData)"?:""")


def has_secret_name(path: PurePath) -> bool:
    """Returns whether the file's name, or that of a folder above it, says that it holds secrets."""
    *folders, name = (part.lower() for part in path.parts or ("",))
    name = _BACKUP_MARKS.sub("", name)
    return bool((_NAME.fullmatch(name) and not _EXAMPLE.fullmatch(name)) or _FOLDERS.intersection(folders))


def secret_in_file(content: bytes) -> str:
    """Returns what kind of secret a file holds, in words, or an empty string if it holds none."""
    return "a Kubernetes secret" if is_a_kubernetes_secret(content) else secret_in(content)


def is_a_kubernetes_secret(content: bytes) -> bool:
    return bool(_KUBERNETES_SECRET.search(content) and _KUBERNETES_DATA.search(content))


def secret_in(content: bytes) -> str:
    """Works like `secret_in_file`, for content that may come from several files, such as a patch."""
    text = content.decode(errors="replace")
    if _PRIVATE_KEY.search(text):
        return "a private key"
    return "one of channelkit's own tokens" if redact(text) != text else ""
