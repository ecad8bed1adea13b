"""Corners of which values in a worker's `env_file` are secrets. test_ways_out.py has the usual ones."""

import pytest

from channelkit.workers.env_secrets import secrets_of

RANDOM = "q7Rk2Lm9Xw4TzB8nVc3H"


@pytest.mark.parametrize("path", ["~/certs/shop.pem", "./certs/shop.pem", "../certs/shop.pem"])
def test_a_path_is_no_secret_wherever_it_starts(path):
    assert secrets_of("BUNDLE", path) == []


@pytest.mark.parametrize(
    ("address", "secret"),
    [(f"https://example.com/in?v=2&k={RANDOM}", RANDOM), ("https://ada:open$(sesame)@example.com", "open$(sesame)")],
)
def test_an_address_may_have_its_secret_in_the_query_or_in_a_password_that_looks_like_shell_syntax(address, secret):
    assert secret in secrets_of("HOOK", address)
