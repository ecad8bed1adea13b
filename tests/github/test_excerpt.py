from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit_bridges.github.excerpt import excerpt

STAMP = "2026-03-01T10:00:00.1234567Z "
seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
pieces = st.sampled_from(["\x1b[1;31m", "\x1b[0m", "\x1b", "\r", "\u2028", "##[error]", "##[group]Run ", "error", "é"])
noise = st.lists(pieces | st.text(max_size=20) | st.just("w" * 500), max_size=4).map("".join)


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
