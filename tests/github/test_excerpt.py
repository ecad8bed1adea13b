# ruff: noqa: E501  (one row per log)
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit_bridges.github.excerpt import FailureLog
from channelkit_bridges.github.job_log import FailedStep

STAMP = "2026-03-01T10:00:00.1234567Z "
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
pieces = st.sampled_from(["\x1b[1;31m", "\x1b[0m", "\x1b", "\r", "\u2028", "##[error]", "##[group]Run ", "error", "é"])
noise = st.lists(pieces | st.text(max_size=20) | st.just("w" * 500), max_size=4).map("".join)
EXIT = "##[error]Process completed with exit code 1."


def excerpt(log, most, steps=()):
    return FailureLog(log, list(steps)).excerpt(most)


def step(second, command, *lines):
    heading = f"##[group]Run {command}", "shell: /usr/bin/bash -e {0}", "env:", "  TOKEN_NAME: deploy", "##[endgroup]"
    return "".join(f"2026-03-01T10:00:{second:02}.1234567Z {line}\n" for line in (*heading, *lines))


@seeded
@given(st.lists(noise, max_size=40), st.integers(400, 4000))
def test_any_log_gives_printable_quoted_lines_within_the_budget(lines, most):
    text = excerpt("".join(f"{STAMP}{line}\n" for line in lines), most)
    assert len(text) <= most
    assert all(line.startswith("> ") and line.isprintable() for line in text.splitlines())
    assert STAMP.strip() not in text


@seeded
@given(st.integers(0, 300), st.sets(st.integers(0, 300), min_size=1), st.integers(400, 4000))
def test_the_first_error_is_always_shown_and_lines_keep_their_order(length, errors, most):
    numbers = range(max(length, *errors) + 1)
    log = "".join(f"{STAMP}{'##[error]' * (n in errors)}\x1b[31mline {n}\x1b[0m\r\n" for n in numbers)
    lines = excerpt(log, most).splitlines()
    assert f"> Error: line {min(errors)}" in lines
    shown = [int(line.split()[-1]) for line in lines if line != "> …"]
    assert shown == sorted(set(shown))


def test_a_cause_far_above_the_exit_code_is_shown_but_not_an_earlier_steps_noise():
    lines = ["error: harmless", "##[group]Run make", "main.c:3: error: no such type", *["compiling"] * 500]
    text = excerpt("\n".join([*lines, "##[error]Process completed with exit code 2."]), 1000)
    assert ("no such type" in text, "exit code 2" in text, "harmless" in text) == (True, True, False)


def test_a_log_with_no_marked_error_gives_its_end():
    assert excerpt("\n".join(map(str, range(1000))), 1000).endswith("> 998\n> 999")


GO_TEST = (
    *("--- FAIL: TestRound (0.00s)", "    amount_test.go:10: Round(1005) = 100, want 101", "FAIL"),
    *(f"ok  \texample.com/shop/package{n}\t0.01s" for n in range(60)),
    EXIT,
)


@pytest.mark.parametrize(
    "known",
    [
        [FailedStep("Test", "2026-03-01T10:00:10Z", "2026-03-01T10:00:20Z")],
        [FailedStep("Run go test ./...")],
    ],
)
def test_the_step_that_failed_the_job_is_quoted_and_no_tolerated_one_before_or_after(known):
    tolerated = "##[error]lint: harmless", EXIT
    log = step(5, "lint", *tolerated) + step(20, "go test ./...", *GO_TEST) + step(30, "upload", *tolerated)
    assert excerpt(log, 4000, known).splitlines() == [
        *("> Run go test ./...", "> --- FAIL: TestRound (0.00s)", f"> {GO_TEST[1]}"),
        *("> …", "> Error: Process completed with exit code 1."),
    ]


@pytest.mark.parametrize("later_failures", [0, 1])
def test_among_steps_that_end_in_one_second_the_first_that_counted_is_quoted(later_failures):
    log = step(5, "a", "first", EXIT) + step(5, "b", "second", EXIT) + step(5, "c", "third", EXIT) * later_failures
    known = [FailedStep("Named", "2026-03-01T10:00:05Z", "2026-03-01T10:00:05Z")] * (1 + later_failures)
    assert "> second" in excerpt(log, 1000, known)


def test_what_differs_in_a_snapshot_comes_before_its_stack_frames():
    rows = [f"        <td>Item {n}</td>" for n in range(30)]
    frames = [f"      at render{n} (/home/runner/work/app/app/src/table.js:{n}:9)" for n in range(200)]
    diff = "    -   <td>$17.50</td>", "    +   <td>$17.5</td>"
    report = (
        "FAIL src/table.test.js",
        "  ● renders",
        "    expect(received).toMatchSnapshot()",
        *rows,
        *diff,
        *rows,
        *frames,
    )
    text = excerpt(step(1, "jest", *report, *(f"note {'x ' * n}" for n in range(40)), EXIT), 1000)
    assert ([each for each in diff if each not in text], text.count(" at render") <= 2) == ([], True)


@pytest.mark.parametrize(
    "mark",
    [
        "not ok 3 - rounds half up",
        "  1) Cart rounds half up:",
        "FAIL: test_rounds_half_up (tests.CartTest)",
        "  ✗ rounds half up",
        "CartTest > rounds half up FAILED",
        "src/cart.ts(3,1): error TS2304: rounds half up",
    ],
)
def test_a_failure_is_found_however_its_tool_marks_it_and_however_much_follows(mark):
    log = step(1, "make", *(f"built target {n}" for n in range(99)), mark, *(f"copied {n}" for n in range(9000)), EXIT)
    assert "half" in excerpt(log, 1000)


def test_scripts_that_give_different_reasons_in_their_own_words_do_not_count_as_alike():
    logs = [
        step(1, "deploy", reason, "make: *** [deploy] Error 1", EXIT) for reason in ("the disk is full", "it is Friday")
    ]
    assert FailureLog(logs[0], []).fingerprint != FailureLog(logs[1], []).fingerprint


def at(second, *lines):
    return "".join(f"2026-03-01T10:00:{second:02}.7654321Z {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (step(5, "docker/build@v6") + at(40, "##[error]buildx failed: no space"), "no space"),
        (step(5, "make e2e", "waiting for db") + at(40, "##[error]The operation was canceled."), "waiting for db"),
        (step(5, "lint@v1") + at(40, "##[error]Validation failed:") + "- title must start with fix\n", "must start"),
        (step(5, "ci.sh") + at(9, "##[group]Run tests", *GO_TEST[:2], "##[endgroup]") + at(40, EXIT), "want 101"),
        (step(5, "ci.sh") + at(9, *GO_TEST[:2], "##[group]Run cleanup", "##[endgroup]") + at(40, EXIT), "want 101"),
        (
            step(5, "./composite") + step(6, "go test", *GO_TEST) + step(40, "cat junit.xml", "no file", EXIT),
            "want 101",
        ),
        (at(5, "Post job cleanup.") + at(40, "##[error]the cache could not be saved"), "cache could not"),
    ],
    ids=["action", "hang", "two lines", "own group", "later group", "composite", "post step"],
)
def test_the_steps_times_find_it_whatever_kind_of_step_it_is(rest, cause):
    log = step(5, "./optional.sh", "##[error]harmless", EXIT) + rest
    text = excerpt(log, 1000, [FailedStep("Build", "2026-03-01T10:00:05Z", "2026-03-01T10:00:40Z")])
    assert (cause in text, "harmless" in text) == (True, False), text


ENDING = "Tests: 1 failed", "Snapshots: 0 total", "cleaning up", "done", "make: *** [test] Error 1", EXIT


@pytest.mark.parametrize(
    ("one", "other", "are_alike"),
    [
        (["thread 'a' panicked at src/a.rs:1:1:", "called unwrap on Parse"], ["thread 'a' panicked at src/a.rs:1:1:", "called unwrap on AddrInUse"], False),
        (["  ● starts", "    connect ECONNREFUSED"], ["  ● starts", "    Unknown option legacy"], False),
        (["Error: Cannot find module '/srv/auth/index.js'"], ["Error: Cannot find module '/srv/billing/index.js'"], False),
        (["curl: (22) https://a.example/x gave 500"], ["curl: (22) https://b.example/x gave 500"], False),
        (["--- FAIL: TestA", "a_test.go:1: got 0s, want 5s"], ["--- FAIL: TestA", "a_test.go:1: got 30s, want 5s"], False),
        (["--- FAIL: TestA", "a_test.go:1: got 0xdead, want 1"], ["--- FAIL: TestA", "a_test.go:1: got 0x0, want 1"], False),
        (["E   assert 0", "a = <Mock id='1396733'>", "9 actionable tasks"], ["E   assert 0", "a = <Mock id='1401435'>", "8 actionable tasks"], True),
        (["#8 3.412 error: no such file"], ["#8 4.001 error: no such file"], True),
        (["error: x", "BUILD FAILED in 1m 3s"], ["error: x", "BUILD FAILED in 58s"], True),
        (["E   assert 0", "== 1 failed in 61.10s (0:01:01) =="], ["E   assert 0", "=== 1 failed in 59.10s ==="], True),
        (["/home/runner/work/app/app/src/a.c:1:1: error: x"], ["D:\\a\\app\\app\\src\\a.c:1:1: error: x"], True),
    ],
)  # fmt: skip
def test_failures_are_alike_only_if_they_differ_in_nothing_but_times_and_machines(one, other, are_alike):
    logs = (step(1, "make", *lines, *([EXIT] if are_alike else ENDING)) for lines in (one, other))
    first, second = (FailureLog(log, []).fingerprint for log in logs)
    assert (first == second) == are_alike


def test_silent_failures_of_different_commands_are_not_alike():
    first, second = (FailureLog(step(1, command, EXIT), []) for command in ("test -f dist/app.js", "grep -q 1.2 NEWS"))
    assert first.fingerprint != second.fingerprint


def test_a_value_that_two_failures_share_is_shown_for_both_and_a_message_is_not_taken_for_progress():
    reports = [("  ● a", "    Expected: 1", "    Received: 2"), ("  ● b", "    Expected: 3", "    Received: 2")]
    assert excerpt(step(1, "jest", *reports[0], *reports[1], EXIT), 1000).count("Received: 2") == 2
    assert "gave 3" in excerpt(step(1, "cargo", "panicked at a.rs:1:1:", "Checking the balance gave 3", EXIT), 1000)


FAILED_TEST = step(1, "pytest") + at(5, "AssertionError: the cause", EXIT)


@pytest.mark.parametrize(
    ("log", "began", "ended"),
    [
        (f"##[group]Run pytest\nthe cause\n{EXIT}\n##[group]Run upload\n##[error]harmless", 1, 5),
        ("of a line\n" + at(5, "the cause", EXIT) + step(5, "upload", "##[error]harmless"), 1, 5),
        (step(5, "pytest", "the cause", EXIT) + step(5, "upload", "##[error]harmless"), 5, 5),
        (FAILED_TEST + step(7, "upload", "##[error]harmless"), 2, 5),
        (FAILED_TEST + step(6, "cat report", "error: harmless"), 1, 6),
        (FAILED_TEST + at(6, "Post job cleanup.", "harmless"), 1, 6),
        (step(1, "ci.sh", "the cause") + at(2, "x") + at(6, "##[group]Run end", EXIT) + step(6, "harmless"), 1, 6),
        (step(1, "lint", "harmless", EXIT) + step(3, "pytest") + at(4, "the cause"), 3, 9),
    ],
    ids=["no times", "cut", "one second", "early heading", "next step", "post step", "own last group", "lost runner"],
)
def test_no_other_step_is_quoted_when_the_times_are_close_or_missing(log, began, ended):
    text = excerpt(log, 1000, [FailedStep("Test", f"2026-03-01T10:00:0{began}Z", f"2026-03-01T10:00:0{ended}Z")])
    assert ("the cause" in text, "harmless" in text) == (True, False), text
