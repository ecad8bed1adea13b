"""Made-up credentials, and generated commands that have some planted in them."""

import base64
import string
import textwrap
from typing import NamedTuple

from channelkit.masking import MASK

GITHUB_TOKEN = "ghp_" + "a1B2" * 9
ALPHANUMERIC = string.ascii_letters + string.digits

_OPERATORS = [" && ", " || ", "; ", ";", " | ", "|", " & ", "\n", " > out.log; ", " 2>&1 | "]
_NAMES = ["shop", "production", "hf_Meta-Llama-3-8B-Instruct", "sk-production-backups", "token-service", "db2"]
_PATHS = ["/srv/shop", "./secrets/key.pem", "~/.config/token", "../build", "/etc/passwd", "dist/*"]
_HOSTS = ["db", "auth.example.com", "10.0.0.7:5432", "token.example.org", "localhost:8080"]
_HARMLESS = [
    "rm -rf {path} {name}",
    "kubectl --context {name} delete secret {name}",
    "curl -sS https://{host}/v1/{name} -o {path}",
    "scp {path} ada@{host}:{path}",
    "echo $(cat {path})",
    "ssh -p 2222 {host} 'ls {path}'",
    "mkdir -p {path}",
    "TOKEN_FILE={path} make {name}",
    "API_KEY=$(cat {path}) make {name}",
]
_WITH_A_PASSWORD = [
    "psql postgres://app:{secret}@{host}/{name}",
    "PGPASSWORD={secret} pg_dump -h {host} {name}",
    "export AWS_SECRET_ACCESS_KEY='{secret}'",
    'docker run -e DB_PASSWORD="{secret}" {name}',
    "curl -H 'Authorization: Bearer {secret}' https://{host}/{name}",
    'curl -H "Authorization: Basic {secret}" {host}',
    "curl -u ada:{secret} https://{host}{path}",
    "curl 'https://{host}/hook?api_key={secret}&ref={name}'",
    """curl -d '{{"user": "{name}", "password": "{secret}"}}' {host}""",
    "mysql -h {host} -p{secret} {name}",
    "sshpass -p '{secret}' ssh {host} rm {path}",
    "deploy --token {secret} {name}",
    "deploy --client-secret={secret} {path}",
    "(cd {path} && NPM_TOKEN={secret} npm publish)",
]
_WITH_A_TOKEN = ["echo {secret} > {path}", "GH={secret} gh repo delete {name}", "login {name} '{secret}'"]


class Command(NamedTuple):
    text: str
    shown: str
    """The same command, with a mask in place of each credential."""
    secrets: list[str]


def generated_command(chance):
    text, shown, secrets = "", "", []
    for number in range(chance.randint(1, 6)):
        forms, make_secret = chance.choice([(_HARMLESS, None), (_WITH_A_PASSWORD, _password), (_WITH_A_TOKEN, _token)])
        form = (chance.choice(_OPERATORS) if number else "") + chance.choice(forms)
        words = {"name": chance.choice(_NAMES), "path": chance.choice(_PATHS), "host": chance.choice(_HOSTS)}
        if make_secret:
            secrets.append(make_secret(chance))
        text += form.format(secret=secrets[-1] if make_secret else "", **words)
        shown += form.format(secret=MASK, **words)
    return Command(text, shown, secrets)


def private_key(chance, kind="RSA PRIVATE KEY"):
    body = textwrap.wrap(base64.b64encode(chance.randbytes(200)).decode(), 64)
    return "\n".join([f"-----BEGIN {kind}-----", *body, f"-----END {kind}-----"])


def _password(chance):
    alphabet = chance.choice([ALPHANUMERIC, string.ascii_lowercase, "0123456789abcdef", ALPHANUMERIC + "-_+=!%^"])
    return chance.choice(string.ascii_letters) + _of(chance, alphabet, chance.randint(7, 40))


def _token(chance):
    prefix, length = chance.choice([("ghp_", 36), ("glpat-", 20), ("sk-ant-api03-", 95), ("npm_", 36), ("AIza", 35)])
    return prefix + _of(chance, ALPHANUMERIC, length)


def _of(chance, alphabet, length):
    return "".join(chance.choices(alphabet, k=length))
