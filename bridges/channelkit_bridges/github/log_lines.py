"""Says what kind of line a build or test tool has printed, such as a passing test, an assertion or a stack frame.

The patterns describe conventions that many tools share. Their comments name some of those tools.
"""

import re
from enum import Enum, auto

from channelkit_bridges.github.job_log import ERROR_MARK, EXIT_CODE


class LineKind(Enum):
    """The kinds of line. `kind_of` tries them in this order."""

    EXIT = auto()
    """The runner's own last word on a step."""
    FILLER = auto()
    """A blank line, a rule, progress, or a tool's standing advice."""
    PASS = auto()
    """A test has passed or begun. Whatever a tool prints between two of these is harmless."""
    FRAME = auto()
    TOTAL = auto()
    """A count of failures, or the news that the build has failed, with no word on why."""
    HEADING = auto()
    """The start of the report of one failure."""
    WARNING = auto()
    LOGGED = auto()
    """An error in the program's own log. It may be harmless, since tests of error handling cause such lines too."""
    CHANGE = auto()
    """A line of a diff, if it is inside the report of a failure."""
    COMPARISON = auto()
    """An assertion, or a value that it expected or got."""
    ERROR = auto()
    TROUBLE = auto()
    """A line that is not marked as an error, but reads like one."""
    OTHER = auto()


_PATTERNS = {
    LineKind.EXIT: rf"^{re.escape(EXIT_CODE)} | ^The\ operation\ was\ canceled",
    LineKind.FILLER: r"""
        ^[\W_]*$ | ^E$ | ^FAIL$ | ^\d+\ \|$ | ^\.\.\.\ \d+\ (more|common\ frames)
        | ^(Download(ing|ed)|Collecting|Installing)\ (?!.*(?i:error|fail)) | ^(Compiling|Checking)\ \S+\ v\d
        | ^(Requirement\ already|Progress\ \(|go:\ downloading) | ^>\ Task\ (?!.*FAILED)
        | ^(->\ )?\[Help\ \d\] | ^Re-run\ Maven | ^To\ see\ the\ full | ^Please\ refer\ to | ^For\ more\ information
        | ^After\ correcting | ^mvn\ <args> | ^(Total\ time|Finished\ at|Time): | ^Ran\ all\ test\ suites
        | ^[.Fi]{10,}(\ \d+/\d+)?$ | ^\d+\ actionable\ task
        | ^\*\ (Try|Get\ more\ help) | ^>\ (Run\ with|Get\ more\ help)
        | ^note:.*RUST_BACKTRACE | ^npm\ \S+\ A\ complete\ log
        | ^(stack\ backtrace|failures|Failures|Errors|Results|Caused\ by):$
        | ^[=_]+\ (FAILURES|ERRORS|short\ test\ summary\ info|coverage:)
    """,
    LineKind.PASS: r"""
        ^(ok|PASS|---\ (PASS|SKIP):|===\ (RUN|PAUSE|CONT|NAME)|[✓✔√○↓])(\s|$) | \[no\ test\ files\]  # Go, jest, TAP
        | (^|\s)(PASSED|SKIPPED|XFAIL|STANDARD_OUT|STANDARD_ERROR)(\s+[(\[].*)?$ | \]\ PASSED\s  # pytest, Gradle
        | ^(\S+\ )?[.sx]+\s+\[\ *\d+%\]$  # pytest's row of dots
        | \.\.\.\ (ok|ignored|skipped\ .*)$ | ^test\ result:\ ok  # cargo, unittest
        | ^Running\ [\w.]+(Tests?|IT)$ | Failures:\ 0,\ Errors:\ 0  # Maven
        | ^(●\ Console|console\.(log|info|warn|error))$  # jest's heading for what a test has logged
    """,
    LineKind.FRAME: r"""
        ^at\ \S.*[)\d]$ | ^❯\ \S+:\d+ | ^File\ ".*",\ line\ \d+  # Java, JavaScript, Rust, Python
        | ^\d+:\s+(0x[0-9a-f]+\ -\ |[\w<]\S*(::|_))  # Rust
        | ^\S+\.(go|s):\d+(\ \+0x[0-9a-f]+)?$ | ^created\ by\s | ^[Gg]oroutine\ \d+\ [\[(]  # Go
        | ^[\w./-]+\.\S+\((|\.\.\.|[{0].*)\)$ | ^panic\(
    """,
    LineKind.TOTAL: r"""
        ^(BUILD\ FAIL|FAILURE:\ Build|test\ result:\ FAILED|exit\ status\ \d+$|>\ Task\ |Tests\ run:)
        | ^(Tests|Test\ Suites|Snapshots):\s | ^[=›\s]*\d+\ (tests\ completed|failed|errors?\b|snapshots?\ failed)
        | ^make(\[\d+\])?:\ \*\*\*\ \[ | ^error:\ (could\ not\ compile|aborting\ due\ to|(doc)?test\ failed)
        | There\ (are|were)\ (test\ failures|failing\ tests) | \.\.\.\ (FAILURE|SUCCESS|SKIPPED)\b
        | ^FAIL\s+\S+\s+([\d.]+s|\[.*\])$ | ^(\S+\ )?[.sxFE]+\s+\[\ *\d+%\]$
    """,
    LineKind.HEADING: r"""
        ^(---\ FAIL:|FAIL\b|FAILED\b|not\ ok\b|[●✕✗✖×✘]\ |\d+\)\ \S) | \sFAILED(\s+\[.*\])?$ | <<<\ (FAILURE|ERROR)
        | ^_{2,}\ .*\w.*\ _{2,}$ | ^ERROR\ \S+\.py | ^----\ .*\ stdout\ ----$  # pytest, cargo
        | ^\*\ What\ went\ wrong | COMPILATION\ ERROR | panicked\ at | ^(panic|fatal\ error): | DATA\ RACE
        | ^\W+\ Timeout\ \W+$ | ^diff\ - | ^@@\ .*\ @@ | ^Diff\ in\s
    """,
    LineKind.WARNING: r"""(?i: ^(\[warn(ing)?\]|\#\#\[warning\]|npm\ warn|warning\b) | :\ warning\b | \wWarning:\s )""",
    LineKind.LOGGED: r"""
        ^\[?(\d{4}[-/]\d\d[-/]\d\d[T\ ])?\d\d:\d\d:\d\d.*\b(?i:error|fatal|critical)\b
        | \blevel"?[=:]"?(?i:error|fatal) | ^(ERROR|CRITICAL)(\s\s+|:)[\w.]+:
    """,
    LineKind.CHANGE: r"^(E\s+)?[-+](?![-+]{2})",
    LineKind.COMPARISON: r"""
        ^(E\s+assert|expect\() | Assertion\w*(Error|Failed|\ failed) | ^assertion\ .*failed | ComparisonFailure
        | (?i: ^(E\s+)?(expected|received|actual|expecting|but|left|right|got|want)\b[\w\ ]{0,50}:
               | \b(expected|got)\b.*\b(but|got|want|actual|received)\b | ,\ want\b )
    """,
    LineKind.ERROR: r"""
        ^E\s\s | ^(Caused\ by|e|symbol):\s | \w(Error|Exception)(:|$|\ at\ |\ \[) | ^npm\ (ERR!|error)
        | (?i: \b(error|fatal)(:|\[\w+\]|\ TS\d) ) | ^\d+:\d+\s+error\s | ^(ERROR|FATAL)\b
        | ^\S+\.\w+:\d+:\d+:\ (?!note:) | ^\S+_test\.go:\d+:\s | \.\w+:\[\d+,\d+\]  # A place in a file, and a message.
        | :\ line\ \d+:\s | ^curl:\ \( | undefined\ reference | ^make(\[\d+\])?:\ \*\*\*  # Shell scripts
        | ^>\ (Could\ not|Failed|Cannot|Unable)\s  # Gradle
    """,
    LineKind.TROUBLE: r"""
        ^>\s{3,}\S | ^>\ +\d+\ \| | ^Traceback\ \(  # pytest and jest point at the line that failed.
        | (?i: \b(not\ found|no\ such|denied|refused|cannot|can't|could\ not|couldn't|unable\ to|failed|timed\ out
                  | exceed(s|ed)|segmentation\ fault|killed|out\ of\ memory|not\ (meet|met|reached|match)|mismatch
                  | missing|invalid|must|aborting)\b )
    """,
}
_COMPILED = [(kind, re.compile(pattern, re.VERBOSE)) for kind, pattern in _PATTERNS.items()]
_LEVEL = re.compile(rf"^({re.escape(ERROR_MARK)})?(#\d+ [\d.]+ )?\s*(\[(ERROR|INFO)\])?\s*")
"""Matches the runner's mark of an error, and what Docker and Maven write at the start of every line."""
_LIBRARY = re.compile(
    r"node_modules|node:|<anonymous>|(site|dist)-packages|/lib/python|<frozen|/rustc/|rust_|<unknown>|__libc"
    r"|\b(std|core|alloc|test)(\[\w+\])?::|\b(java|javax|jdk|sun|kotlin|org\.(apache|codehaus|gradle|junit|assertj))\."
    r"|/go/|\b(testing|runtime|sync)\.|oroutine|^\s*panic"
)
_WARNINGS_AS_ERRORS = re.compile(
    r"warnings (found and -Werror|being treated as errors)|too many warnings", re.IGNORECASE
)
_COMPILER_ERROR = re.compile(r"^(\S+\.\w+:\d+:\d+: |error\[)")


def kind_of(text: str) -> LineKind:
    """Returns the kind of a line that `plain_text` has cleaned."""
    words = without_its_level(text)
    kind = next((kind for kind, pattern in _COMPILED if pattern.search(words)), LineKind.OTHER)
    is_marked = text.startswith((ERROR_MARK, "[ERROR]"))
    if is_marked and kind in (LineKind.OTHER, LineKind.TROUBLE, LineKind.LOGGED):
        return LineKind.ERROR
    return kind


def kinds_of(texts: list[str]) -> list[LineKind]:
    """Works like `kind_of` for all the lines of a step, some of which are known only by the others."""
    kinds = list(map(kind_of, texts))
    warnings_are_errors = any(_WARNINGS_AS_ERRORS.search(text) for text in texts)
    for position, (text, kind) in enumerate(zip(texts, kinds, strict=True)):
        if kind is LineKind.WARNING and warnings_are_errors:
            kinds[position] = LineKind.ERROR
        elif position and texts[position - 1].lstrip().startswith('File "') and text.startswith("    "):
            # Python follows each frame with its line of code.
            kinds[position] = LineKind.FILLER if is_in_a_library(texts[position - 1]) else LineKind.OTHER
    return kinds


def without_its_level(text: str) -> str:
    return _LEVEL.sub("", text)


def is_a_compilers_error(text: str) -> bool:
    return bool(_COMPILER_ERROR.match(without_its_level(text)))


def is_in_a_library(frame: str) -> bool:
    """Returns whether a stack frame is in the language's own code or in a dependency, and not in the project."""
    return bool(_LIBRARY.search(frame))
