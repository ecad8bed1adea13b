import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channelkit.testing.imessage import attributed_body
from channelkit_bridges.imessage.attributed_body import text_of


@pytest.mark.parametrize(
    ("size", "length"),
    [(43, "2b"), (127, "7f"), (128, "818000"), (150, "819600"), (300, "812c01"), (70_000, "8270110100")],
)
def test_a_length_of_any_width_is_read(size, length):
    text = "é" + "x" * (size - 2)
    assert text_of(b"\x84\x08NSString\x01\x94\x84\x01+" + bytes.fromhex(length) + text.encode() + b"\x86\x84") == text


@settings(derandomize=True, deadline=None)
@given(st.text() | st.text(min_size=128) | st.just("NSString+\x05hello"), st.data())
def test_a_blob_gives_its_text_and_a_cut_one_never_gives_part_of_it(text, data):
    blob = attributed_body(text)
    assert text_of(blob) == text
    assert text_of(blob[: data.draw(st.integers(0, len(blob)))]) in (text, None)


@settings(derandomize=True, deadline=None)
@given(st.binary())
def test_noise_gives_no_more_text_than_it_holds(noise):
    assert len(text_of(b"NSString+" + noise) or "") <= len(noise)
