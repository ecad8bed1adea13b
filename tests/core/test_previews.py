"""How the preview that comes with a permission request is read and stored."""

import pytest

from channelkit.approvals import previews
from channelkit.masking import MASK
from tests.support.credentials import GITHUB_TOKEN


@pytest.mark.parametrize(
    "preview",
    [
        '{"command": "rm -rf ~", "command": "ls"}',
        '["ls"]',
        '{"command": "l',
        '{"a":' * 60 + "1" + "}" * 60,
        "[" * 99_999,
    ],
    ids=["a repeated name", "a list", "cut short", "too deep", "too deep to parse"],
)
def test_a_preview_that_cannot_be_read_as_fields_with_nothing_lost_is_kept_as_text(preview):
    assert previews.fields_in(preview) is None and previews.as_stored(preview) == preview


@pytest.mark.parametrize(
    ("preview", "stored"),
    [
        ('{ "command":"ls" }', '{ "command":"ls" }'),
        ('{"name":"é","password":"open sesame"}', f'{{"name": "é", "password": "{MASK}"}}'),
        (f"echo {GITHUB_TOKEN} \u202e", f"echo {MASK} <U+202E>"),
    ],
)
def test_a_preview_is_stored_as_it_came_but_for_credentials_and_invisible_characters(preview, stored):
    assert previews.as_stored(preview) == stored and not previews.is_cut(preview)
