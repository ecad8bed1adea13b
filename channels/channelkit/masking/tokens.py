"""Finds credentials by their shape: the tokens of well-known services, and the bodies of private keys."""

import re
from collections.abc import Iterator

from channelkit.masking.values import Span, is_made_of_words, is_path, looks_random

# A token must have its real length and alphabet. A prefix alone is not enough, since names share them:
# hf_Meta-Llama-3-8B-Instruct is a folder.
_SHAPES = r"""
      gh[pousr]_[A-Za-z0-9]{36,}+ | github_pat_\w{60,}+ | gl(?:pat|rt|dt|ptt)-[\w-]{20,}+
    | sk-(?:ant|proj|svcacct|admin|or)-[\w-]{32,}+ | sk-[A-Za-z0-9]{32,}+
    | [sr]k_(?:live|test)_[A-Za-z0-9]{24,}+ | whsec_[A-Za-z0-9+/]{32,100}+=*+
    | (?:xox[abeprs]|xapp)-\d[\w-]{20,}+
    | npm_[A-Za-z0-9]{36} | pypi-Ag[\w-]{50,}+ | hf_[A-Za-z0-9]{34,40} | dckr_pat_[\w-]{27,}+
    | AIza[\w-]{35} | GOCSPX-[\w-]{28} | ya29\.[\w-]{50,}+ | A[KS]IA[A-Z0-9]{16}
    | dop_v1_[0-9a-f]{64} | shpat_[0-9a-f]{32} | sntry[su]_[\w+/=]{40,400}+ | glsa_[A-Za-z0-9]{32}_[0-9a-f]{8}
    | SG\.[\w-]{22}\.[\w-]{43} | hv[sb]\.[\w-]{24,}+ | AGE-SECRET-KEY-1[A-Z0-9]{58}
    | eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{25,}+
    | [MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,38}  # A Discord bot's token.
    # What is left of a token where a title or a preview was cut short.
    | (?:gh[pousr]_|github_pat_|glpat-|sk-ant-|[sr]k_live_|xox[abeprs]-)[\w-]{8,}+(?=…|\ ⋯)
"""
# A token starts where a word starts. It may also follow the `:-` of a default, the `-` of a diff, a written-out `\n` or
# `\t`, a colour code or Markdown's `_`. The first check is only for speed. It skips any place that follows a letter or
# a digit, except `m`, `n` and `t`, which can end a colour code, `\n` or `\t`.
_TOKEN = re.compile(
    rf"""(?<![0-9A-Za-lo-su-z])
    (?=[A-Za-z])(?:(?<![\w-])|(?<=:-)|(?<=\n-)|(?<=^-)|(?<=\\[nt])|(?<=[\[;]\d\dm)|(?<=\[\dm)|(?<=\s_))
    (?:{_SHAPES})(?![A-Za-z0-9-]|_\w)""",
    re.VERBOSE | re.ASCII,
)
# Here the secret is the last part of an address, or follows a bot's ID. The host and the IDs stay in view.
_SECRET_AFTER_AN_ID = (
    re.compile(r":(?<=\d{6}:)(AA[\w-]{33})(?![\w-])", re.ASCII),  # Telegram.
    re.compile(r"hooks\.slack\.com/services/T[A-Z0-9]{1,20}/B[A-Z0-9]{1,20}/([A-Za-z0-9]{24,}+)"),
    re.compile(r"discord(?:app)?\.com/api/webhooks/\d{1,20}/([\w-]{60,}+)", re.ASCII),
)
_REST_OF_LOGIN = re.compile(r"(?::[^\s/@]{0,200})?@")
_PATH_GOES_ON = re.compile(r"/|\.\w|:\d")

_KEY_MARKER = re.compile(r"-----(?P<edge>BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
# A leading + is left out, since it may be the sign of a diff.
_BASE64_RUN = re.compile(r"(?<!\\)[A-Za-z0-9/][A-Za-z0-9+/]*+={0,2}")
_BETWEEN_KEY_LINES = re.compile(r"""(?:[\s"'+,#>-]|\\++[nr])*+""")
SHORTEST_KEY_LINE = 16


def known_tokens(text: str) -> Iterator[Span]:
    """Yields the position of each token of a well-known service."""
    for token in _TOKEN.finditer(text):
        # A name can have a token's shape, as glpat-rotation-scripts-for-prod does.
        is_a_name = token[0].count("-") >= 2 and is_made_of_words(token[0])
        if not is_a_name and not _is_part_of_a_path_or_host(text, *token.span()):
            yield token.span()
    for pattern in _SECRET_AFTER_AN_ID:
        yield from (found.span(1) for found in pattern.finditer(text))


def _is_part_of_a_path_or_host(text: str, start: int, end: int) -> bool:
    """Returns whether the token is in fact part of a path or a host's name. The login in a URL is neither."""
    if _REST_OF_LOGIN.match(text, end) and text.endswith(("://", ":"), 0, start):
        return False
    return text.endswith(("/", ".", "@", "~"), 0, start) or bool(_PATH_GOES_ON.match(text, end))


def private_keys(text: str) -> Iterator[Span]:
    """Yields the position of each line of a private key's body.

    Either of the key's two markers is enough, since a preview or an edit may lack the other.
    """
    position = 0
    is_open = False
    for marker in _KEY_MARKER.finditer(text):
        is_end = marker["edge"] == "END"
        if is_open or is_end:
            yield from _key_lines(text, position, marker.start(), has_both_markers=is_open and is_end)
        position = marker.end()
        is_open = not is_end
    if is_open:
        yield from _key_lines(text, position, len(text), has_both_markers=False)


def _key_lines(text: str, start: int, end: int, *, has_both_markers: bool) -> Iterator[Span]:
    """Yields the lines that look like a key. Nothing else is hidden, because anyone can write the markers around a
    command.
    """
    follows_a_key_line = False
    for run in _BASE64_RUN.finditer(text, start, end):
        line = run[0]
        if len(line) >= SHORTEST_KEY_LINE:
            is_key = looks_random(line) or (has_both_markers and line != line.lower() and not is_made_of_words(line))
            is_key = is_key and not (line.startswith("/") and is_path(line))
        else:  # Only a key's last line is short.
            is_last = (follows_a_key_line or has_both_markers) and _BETWEEN_KEY_LINES.fullmatch(text, run.end(), end)
            is_key = bool(is_last) and line != "REDACTED" and (line != line.lower() or line.endswith("="))
        if is_key:
            yield run.span()
        follows_a_key_line = is_key
