"""How strongly a name suggests that its value is a credential."""

import pytest

from channelkit.masking.names import Suspicion, suspicion_of


@pytest.mark.parametrize(
    ("names", "suspicion"),
    [
        ("api_keys pwd db_pass db_pw GITHUB_PAT", Suspicion.ANY_VALUE),
        ("pass github_pat credential credentials creds", Suspicion.PASSWORD_LIKE_VALUE),
        ("key sig signature salt", Suspicion.RANDOM_VALUE),
        ("colour keys", Suspicion.NONE),
    ],
)
def test_the_less_a_name_says_the_more_its_value_must_look_like_a_credential(names, suspicion):
    assert {name: suspicion_of(name) for name in names.split()} == dict.fromkeys(names.split(), suspicion)
