"""Finds the values that stand where a credential would: in a URL, a header, a variable, a field or a command's option.

Each value is returned with how strongly its place suggests a credential. `values.py` then decides how much of it to
hide. The text can be anything, such as a shell command, a diff, source code or prose, so much of this module tells a
real `name = value` from code or a sentence that looks like one.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

from channelkit.masking import names
from channelkit.masking.names import Suspicion
from channelkit.masking.values import MASK, Span, Value, is_credential, parts_to_hide

ANY = Suspicion.ANY_VALUE
PASSWORD_LIKE = Suspicion.PASSWORD_LIKE_VALUE
RANDOM = Suspicion.RANDOM_VALUE
# A value can hold further names and values. Looking at only a few of those keeps the time linear.
MOST_NESTED_VALUES = 20
LOOK_BACK_CHARACTERS = 200

# A quote may be escaped, as it is in JSON within a command.
_QUOTED = re.compile(
    r"""(?:[bfr]|\$)?(?P<open>\\{0,3}+(?P<quote>["']))(?P<value>(?:(?!(?P=open))(?:\\.|[^\\\n]))*+)(?P=open)"""
)
_UNQUOTED = re.compile(r"""(?:[^\s;&|<>()'"`\\,…$]|\$(?!\()|,(?![\w.-]{1,40}+[=:])|\\(?!\$\()[^\snrt"'\\])++""")
_IN_BACKTICKS = re.compile(r"`([^\s`/]++)`")
# After these words, another shell parses the text again, so quotes no longer keep a value in one piece.
_PARSED_AGAIN = re.compile(r"\b(?:eval|ssh|watch)\s|\s-\w*c\s")

_NAME_END = re.compile(rb"(?:%s)[\w.-]*+" % names.KEYWORD)
_NAME_CHARACTERS = b"abcdefghijklmnopqrstuvwxyz0123456789_.-"
# This matches whatever can stand between a name and its value. The name of the group that matched says which kind it
# is.
_SEPARATOR = re.compile(
    r"""(?P<closing>\\{0,3}["']\]?|\*\*|`)?
    (?: (?P<assigns>(?::\ ?[A-Za-z&][\w\[\]|]{1,20}\ |[ \t]{0,40})(?:=>|[:?]?=(?![=~]))[ \t]{0,40})
      | (?P<default>:-)
      | (?P<block>:\ [|>]-?\r?\n[-+\ ]{1,40})  # YAML, with the value on the next line.
      | (?P<colon>[ \t]?:(?!:)(?:\*\*)?[ \t]{0,40})
      | (?P<tag>>)
      | (?P<value_field>,?\s{0,40}[-+]?\s{0,40}\\{0,3}["']?(?:Parameter)?[Vv]alue\\{0,3}["']?\ ?[:=]\ ?)
      | (?P<comma>,\ ?|\)?\ (?:\|\||\?\?|or)\ (?=["']))  # The next item, or a default in a program.
      | (?P<is>\ (?:is|was|to):?\ )
      | (?P<space>[ \t]{1,40}) )""",
    re.VERBOSE,
)
# This matches what may stand before a name at the start of a line: indentation, a diff's sign, a bullet or a comment's
# mark.
_LINE_START = re.compile(r"[-+#/*> \t]*+(?:export )?")
_LINE_END = re.compile(r"""[ \t]*+(?:\r?$|\\[nr]|#|["']$)""", re.MULTILINE)
_INI_SECTION = re.compile(r"^[-+ ]?\[[\w .-]{1,60}\]\r?$", re.MULTILINE)
_CODE_NAME = re.compile(r"[&*@!-]?[A-Za-z_$][\w$]*+(?:(?:\??\.|::|-)[A-Za-z_][\w$]*+)*+")
_TYPE = re.compile(
    r"(?i:str|string|bytes|int|number|bool|boolean|any|text)|(?:[A-Z]\w*)?(?:Str|String|Token|Key|Secret)"
)
_VARIABLE_USE = re.compile(r"(?:\$\{?|printenv )(\w+)")

_URL_PASSWORD = re.compile(
    r"""://[^\s/:'"?#\\]{0,200}+:
    (?!\d*+[/?#\\]|\$\{?\w++\}?/)  # That would be a port.
    ((?:[^\s/@'"]|/(?![/@]))++(?:@[\w!%*+=^~.$-]*+(?=@))*+)@(?!sha256:)""",
    re.VERBOSE,
)
_URL_USER = re.compile(r"://([\w-]++)(?:@|:(?:x-oauth-basic)?@)")
_GO_DSN_PASSWORD = re.compile(r""":(?<=\w:)([^\s:@'"]++)@(?:tcp|unix)\(""")
_HEADERS = ("authorization", "cookie")
_AUTHORIZATION = re.compile(
    rb"""authorization\\{0,3}["']?\]?\ {0,9}(?::|=>?|,)\ {0,9}(?:f?\\{0,3}["'`])?
    (?:(?P<known>bearer|basic|token|bot|apikey|api-key|negotiate|ntlm|oauth)\ {1,9}|[a-z-]{2,20}\ (?=[\w+/-]{16}))?
    | bearer\ """,
    re.VERBOSE,
)
_COOKIE_HEADER = re.compile(rb"""cookie\\?["']?: ?\\?["']?((?:[\w.-]++=[^\s;'"\\]*+(?:; ?)?)++)""")
_COOKIE = re.compile(r"=([^\s;]++)")
_AFTER_FIXED_WORDS = re.compile(
    rb"""identified\ (?:with\ \w{1,40}\ )?by\ (?=\\?['"])  # MySQL.
    | (?:with|encrypted|login|superuser)\ password\ (?=\\?')  # PostgreSQL.
    | login\s{1,9}\S{1,100}+\s{1,9}password\ {1,9}  # .netrc.
    | -(?:pass|passin|passout|password)\ pass:  # OpenSSL.
    | \nrequirepass[ ]
    | echo\ (?:-n\ )?(?=[^\s|]{1,200}+\ ?\|[^|;&\n]{0,200}?(?:--password-stdin|--with-token|sudo\ -s))""",
    re.VERBOSE,
)
_IN_ALL_FIXED_WORDS = (b"identified", b"pass", b"echo")
"""Whatever `_AFTER_FIXED_WORDS` matches has one of these in it."""

# A short option means something different to each program. For example, -p is a password to sshpass, and a port to ssh.
_LOGIN_OPTION = r"(?:-[a-zA-Z]{0,5}u |-[uU] ?|--(?:proxy-)?user[ =]|-a |--auth[ =])"
_PASSWORD_OPTIONS = {
    r"mysql\w{0,9}|mariadb(?:-\w{1,9})?|7z[az]?": re.compile(r"-p(?!\s)"),
    r"sshpass|mongo(?:sh|dump|restore|export|import)|(?:docker|podman|az|oc|registry) login": re.compile(r"-p ?"),
    r"(?:redis|valkey)-cli": re.compile(r"-a |--pass "),
    r"zip|unzip|sqlcmd|mosquitto_[ps]ub": re.compile(r"-P ?"),
    r"ldap\w{3,6}": re.compile(r"-w ?"),
    r"gh secret set": re.compile(r"-b ?|--body[ =]"),
    r"curl|http|https(?= )": re.compile(
        rf"""{_LOGIN_OPTION}["']?(?:[^\s:'"]{{0,200}}+:(?![\s'"]|$)|(?=[\w-]{{16,200}}+:))"""
    ),
}
_PROGRAM = re.compile(r"(?:(?<![\w.=-])|(?<=\\n))(?:(" + ")|(".join(_PASSWORD_OPTIONS) + r"))(?=\s)")
_START_OF_AN_OPTION = re.compile(r"-(?<=\s-)")
_OPTION_OR_END = re.compile(r"""(?<=\s)-|(?P<end>[;&|]|(?<!\\)(?:\n|\\n))|"[^"\n]*+"|'[^'\n]*+'""")
_OPTION_OR_PORTS = re.compile(r"-|[\d.]+:\d")
_ASKS_FOR_ITS_PASSWORD = re.compile(r"\b(?:psql|pg_\w+|createdb|dropdb|mysql\w*|mariadb)\s[^;&|]*$")


def in_text(text: str) -> list[Value]:
    """Returns every value in the text that stands where a credential would."""
    lower = _lower_case(text)
    named = list(_NamedValues(text, lower).find())
    others = [*_in_urls(text), *_in_headers(text, lower)]
    # These two searches are slow, and every alert's title comes here. Most text has nothing that they could match.
    if any(word in lower for word in _IN_ALL_FIXED_WORDS):
        others += _values_after(_AFTER_FIXED_WORDS, text, lower, lambda _: ANY)
    if _START_OF_AN_OPTION.search(text):
        others += _after_options(text)
    used = _variables_used_elsewhere(text, [*others, *(value for _, value in named)])
    for name, value in named:
        # A variable that is used elsewhere is less suspect. In `TOKEN=shop; kubectl delete ns $TOKEN`, its value says
        # what the command does.
        others.append(replace(value, suspicion=min(value.suspicion, PASSWORD_LIKE)) if name in used else value)
    return others


def is_telling(name: str) -> bool:
    """Returns whether `in_field` may hide something because of this name."""
    return name.lower().endswith(_HEADERS) or bool(names.suspicion_of(name))


def in_field(name: str, text: str) -> list[Span]:
    """Returns what to hide of a string in parsed JSON, given its field's name.

    No shell reads such a string, so a credential there is hidden whole.
    """
    if name.lower().endswith(_HEADERS):
        header = f"{name}: {text}"
        shift = len(header) - len(text)
        found = (span for value in _in_headers(header, _lower_case(header)) for span in parts_to_hide(value))
        return [(start - shift, end - shift) for start, end in found if start >= shift]
    value = Value(text, 0, names.suspicion_of(name))
    has_reference = "$(" in text or "${" in text or (text.isupper() and _VARIABLE_USE.fullmatch(text))
    if has_reference or "⋯" in text or "PRIVATE KEY" in text or not is_credential(value):
        return []
    return [line.span() for line in re.finditer(r"[^\r\n]+", text)]


def _lower_case(text: str) -> bytes:
    """Returns the text in lower case, with one byte for each character so that positions agree.

    Searching this is much faster than a search that ignores letter case.
    """
    return text.encode("ascii", errors="replace").lower()


def _variables_used_elsewhere(text: str, values: list[Value]) -> set[str]:
    """Returns the shell variables that the text expands anywhere but in a credential's place."""
    spans = sorted((value.start, value.end) for value in values)
    starts = [start for start, _ in spans]
    furthest_ends = list(accumulate((end for _, end in spans), max))
    used = set()
    for use in _VARIABLE_USE.finditer(text) if spans else ():
        index = bisect_right(starts, use.start()) - 1
        is_in_a_value = index >= 0 and use.start() < furthest_ends[index]
        # In PHP and PowerShell, a variable that is being assigned has a `$` too.
        is_assigned = text.startswith((" = '", ' = "', "='", '="'), use.end())
        if not is_in_a_value and not is_assigned:
            used.add(use[1])
    return used


def _value_at(text: str, position: int, suspicion: Suspicion) -> Value | None:
    """Returns the quoted string or the single word that starts at this position."""
    quoted = _QUOTED.match(text, position)
    if quoted:
        before = _line_before(text, position)
        # In `echo 'password='a b''`, the quote closes a string. After `ssh host`, another shell splits the value.
        is_one_word = before.count(quoted["open"]) % 2 == 0 and not _PARSED_AGAIN.search(before)
        return Value(quoted["value"], quoted.start("value"), suspicion, quoted["quote"], is_one_word)
    in_backticks = _IN_BACKTICKS.match(text, position)
    if in_backticks:  # Backticks are Markdown's code, or else a shell command.
        return Value(in_backticks[1], position + 1, min(suspicion, PASSWORD_LIKE))
    if text.startswith(("'", '"'), position):  # The closing quote was cut off, or is on a later line.
        position += 1
        suspicion = min(suspicion, PASSWORD_LIKE)
    word = _UNQUOTED.match(text, position)
    if not word:
        return None
    # Punctuation at its end belongs to the sentence, or to the list or object around it.
    closing = "".join(close for opening, close in ("{}", "[]") if opening not in word[0])
    return Value(word[0].rstrip(",.*" + closing), position, suspicion)


def _line_before(text: str, position: int) -> str:
    r"""Returns the part of the line before this position. A written-out `\n` ends a line too."""
    recent = text[max(position - LOOK_BACK_CHARACTERS, 0) : position]
    return recent.replace("\\\n", " \\ ").rpartition("\n")[2].rpartition("\\n")[2]


class _NamedValues:
    """Finds each value that follows a suspect name, as in `PGPASSWORD=…`, `"api_key": "…"` or `--token …`."""

    def __init__(self, text: str, lower: bytes) -> None:
        self._text = text
        self._lower = lower

    @cached_property
    def _is_ini_file(self) -> bool:
        return _INI_SECTION.search(self._text.replace(MASK, "…")) is not None

    def find(self) -> Iterator[tuple[str, Value]]:
        text = self._text
        last_end = 0
        nested = 0
        for found in _NAME_END.finditer(self._lower):
            separator = _SEPARATOR.match(text, found.end())
            if not separator:
                continue
            nested = nested + 1 if found.start() < last_end else 0
            if nested > MOST_NESTED_VALUES:
                continue
            look_from = max(found.start() - names.LONGEST_NAME, 0)
            start = look_from + len(self._lower[look_from : found.start()].rstrip(_NAME_CHARACTERS))
            if text.endswith("\\", 0, start) and text.startswith(("n", "t"), start):
                start += 1  # A written-out line break is no part of the name.
            name = text[start : found.end()]
            suspicion = names.suspicion_of(name)
            value = _value_at(text, separator.end(), suspicion) if suspicion else None
            if not value:
                continue
            last_end = max(last_end, value.end)
            highest = self._highest_suspicion(name, _line_before(text, start), separator, value)
            if highest:
                yield name, replace(value, suspicion=min(value.suspicion, highest))

    def _highest_suspicion(self, name: str, before: str, separator: re.Match[str], value: Value) -> Suspicion:
        """Returns how sure the surroundings make it that this is a name with its value, and not code or prose.

        `before` is the part of the line before the name.
        """
        kind = separator.lastgroup
        # At the start of a line, a single dash is the sign of a diff.
        is_option = name.startswith("--") or (name.startswith("-") and bool(before))
        # The name is the end of a path, as in /etc/passwd.
        if before.endswith("/") and not _LINE_START.fullmatch(before):
            return Suspicion.NONE
        if before.endswith("${"):
            return ANY if kind in ("default", "assigns") else Suspicion.NONE
        if before.endswith("$") and (kind != "assigns" or separator["closing"]):  # A variable is being read.
            return Suspicion.NONE
        if kind in ("assigns", "colon"):
            return self._highest_for_assignment(name, before, separator, value, is_option=is_option)
        if kind in ("space", "comma") and (separator["closing"] or kind == "comma") and not value.quote:
            return Suspicion.NONE  # This is a quoted name or a list of names, in prose or in code.
        if is_option and kind in ("space", "comma"):
            is_switch = value.text.startswith("-") or (name == "--password" and _ASKS_FOR_ITS_PASSWORD.search(before))
            return Suspicion.NONE if is_switch else ANY
        # This is a program's variable that is named `value`.
        if kind == "value_field" and " =" in separator[0] and not value.quote:
            return Suspicion.NONE
        is_element = kind == "tag" and before.endswith("<") and self._text.startswith("</", value.end)
        if is_element or kind in ("value_field", "block") or (kind == "space" and before.endswith("ENV ")):
            return ANY
        if kind in ("is", "comma") or (kind == "space" and value.quote and name.lower() == "password"):
            return PASSWORD_LIKE
        # A generated value after a space counts, as in `aws configure set aws_secret_access_key …`. An ordinary word
        # does not, as in `mysql -h token.example.org …`.
        return RANDOM if kind == "space" and value.suspicion is ANY else Suspicion.NONE

    def _highest_for_assignment(
        self, name: str, before: str, separator: re.Match[str], value: Value, *, is_option: bool
    ) -> Suspicion:
        """Does the work of `_highest_suspicion` for a name that is followed by an equals sign or a colon."""
        sign = separator["assigns"] or separator["colon"]
        if value.quote:
            # The quote may end a string, as in "password=" + name.
            ends_a_string = before.endswith(value.quote) and not separator["closing"]
            return PASSWORD_LIKE if ends_a_string else ANY
        following = self._text[value.end : value.end + 1]
        is_call = following == "(" and (sign != "=" or _is_code(value.text))
        if is_call or ("[" in value.text and _is_code(value.text)):
            return Suspicion.NONE  # The value is a function call or a lookup in a program.
        if sign == "=":
            is_argument = following in (",", ")") or before.endswith(("(", ", ")) or name.startswith(("self.", "this."))
            could_be_code = not is_option and not name.isupper() and (is_argument or "." in value.text)
            return Suspicion.NONE if could_be_code and _is_code(value.text) else ANY
        # This may be a container image such as token:latest, or an empty variable before a command.
        if sign in (":", "= "):
            return RANDOM
        is_whole_line = _LINE_START.fullmatch(before) and _LINE_END.match(self._text, value.end)
        is_setting = is_whole_line and (separator["colon"] or self._is_ini_file)
        if is_setting and not _TYPE.fullmatch(value.text):
            return ANY
        return Suspicion.NONE if _is_code(value.text) else PASSWORD_LIKE


def _is_code(text: str) -> bool:
    """Returns whether an unquoted value reads as a name in a program, such as `new_password` or `self.token`."""
    name = text.partition("[")[0]
    has_digit = any(map(str.isdigit, name.partition(".")[0]))
    return bool(_CODE_NAME.fullmatch(name)) and not has_digit and len(name.partition(".")[0]) < 32


def _in_urls(text: str) -> Iterator[Value]:
    for found in (*_URL_PASSWORD.finditer(text), *_GO_DSN_PASSWORD.finditer(text)):
        yield Value(found[1], found.start(1), ANY, may_be_path=False)
    for found in _URL_USER.finditer(text):
        yield Value(found[1], found.start(1), RANDOM)


def _in_headers(text: str, lower: bytes) -> Iterator[Value]:
    yield from _values_after(_AUTHORIZATION, text, lower, lambda header: ANY if header["known"] else PASSWORD_LIKE)
    for header in _COOKIE_HEADER.finditer(lower):
        for cookie in _COOKIE.finditer(text, *header.span(1)):
            yield Value(cookie[1], cookie.start(1), PASSWORD_LIKE)


def _values_after(
    words: re.Pattern[bytes], text: str, lower: bytes, suspicion_of: Callable[[re.Match[bytes]], Suspicion]
) -> Iterator[Value]:
    """Yields the value after each match of `words`. The search goes on after the value, which keeps the time linear."""
    position = 0
    while found := words.search(lower, position):
        position = found.end()
        value = _value_at(text, position, suspicion_of(found))
        if value:
            position = value.end
            yield value


def _after_options(text: str) -> Iterator[Value]:
    """Yields the password of each command whose program is known to take one in a short option."""
    position = 0
    patterns = list(_PASSWORD_OPTIONS.values())
    while program := _PROGRAM.search(text, position):
        assert program.lastindex
        position = program.end()
        for mark in _OPTION_OR_END.finditer(text, position):
            position = mark.end()
            if mark["end"]:
                break
            if _PROGRAM.search(text, *mark.span()):  # The quotes hold a command of their own.
                position = mark.start() + 1
                break
            option = patterns[program.lastindex - 1].match(text, mark.start())
            if option:
                value = _value_at(text, option.end(), ANY)
                if value and not _OPTION_OR_PORTS.match(value.text):
                    position = value.end
                    yield replace(value, text=value.text.removesuffix(":"))
                break
        else:
            return
