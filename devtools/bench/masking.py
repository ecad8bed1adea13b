"""How long masking takes, and that its time grows in proportion to the text, even for text that is made to be slow."""

import time
from pathlib import Path

import channelkit
from channelkit.masking import masked
from devtools.bench.stage import report

SHORT, LONG = 50_000, 500_000
# Each is repeated to fill the text. They start a credential over and over, and never finish it or finish it at once.
COSTLY = (
    *('token="', "token=", "token=a ", "password: ", "://a:", "a@", "sntrys_/", "eyJaaaaaaaaaaaa-", "cookie:a=b;"),
    *("mysql '", "curl -u ", "authorization:", "echo a", "$TOKEN ", "-----END PRIVATE KEY-----a "),
)


def _seconds(text: str) -> float:
    began = time.process_time()
    masked(text)
    return time.process_time() - began


def measure() -> None:
    source = "".join(path.read_text() for path in sorted(Path(channelkit.__file__).parent.rglob("*.py")))
    report(f"Masking {LONG:,} characters of source code", f"{_seconds(source[:LONG]):.2f} s")
    times = [[_seconds(piece * (size // len(piece))) for size in (SHORT, LONG)] for piece in COSTLY]
    slowest, growth = max(long for _, long in times), max(long / short for short, long in times)
    figure = f"{slowest:.1f} s; ten times the text takes at most {growth:.0f} times as long"
    report(f"The same for the costliest of {len(COSTLY)} repeated patterns", figure, "≤ 20 times", growth <= 20)
