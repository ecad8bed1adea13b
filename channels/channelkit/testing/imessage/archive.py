"""Builds values for the `attributedBody` column of Messages' database, which holds a message's formatted text.

A value is an `NSAttributedString`, archived in Apple's typedstream format. `FakeMessages` builds one for every row, and
a test can build one with formatting.
"""

from collections.abc import Mapping

Run = tuple[str, Mapping[str, str | int]]
"""A piece of text, and the attributes that apply to all of it."""

_START = (
    b"\x04\x0bstreamtyped\x81\xe8\x03\x84\x01@\x84\x84\x84\x12NSAttributedString\x00\x84\x84\x08NSObject\x00"
    b"\x85\x92\x84\x84\x84\x08NSString\x01\x94\x84\x01+"
)
"""Every archive starts with these bytes, which go up to the length of the text."""
_NEW, _END = b"\x84", b"\x86"
"""These bytes introduce something that the archive has not named before, and end an object."""
# These bytes refer back to the object type and the class NSObject, which `_START` has introduced.
_AN_OBJECT = b"\x92"
_NS_OBJECT = b"\x94"


def attributed_body(*pieces: str | Run) -> bytes:
    """Returns the archive of a message. Each piece is plain text, or a pair of a text and its attributes."""
    runs = [(piece, {}) if isinstance(piece, str) else piece for piece in pieces]
    blob = _START + _sized("".join(text for text, _ in runs)) + _END
    seen: list[Mapping[str, str | int]] = []
    for text, attributes in runs:
        is_new = attributes not in seen
        if is_new:
            seen.append(attributes)
        # A run is the number of its dictionary of attributes, and its length in UTF-16 units. A new dictionary follows.
        blob += _name("iI") + _number(seen.index(attributes) + 1) + _number(len(text.encode("utf-16-le")) // 2)
        if is_new:
            pairs = b"".join(_value(key) + _value(value) for key, value in attributes.items())
            blob += _object({"NSDictionary": 0}, _name("i") + _number(len(attributes)) + pairs)
    return blob + _END


def _number(value: int) -> bytes:
    """Encodes a number as one byte, or as a marker followed by two or four bytes."""
    if value < 128:
        return bytes([value])
    return b"\x81" + value.to_bytes(2, "little") if value < 2**15 else b"\x82" + value.to_bytes(4, "little")


def _sized(text: str) -> bytes:
    """Encodes a string as its length in bytes, followed by its UTF-8."""
    return _number(len(text.encode())) + text.encode()


def _name(name: str) -> bytes:
    """Encodes a new class name or type code."""
    return _NEW + _sized(name)


def _object(classes: Mapping[str, int], fields: bytes) -> bytes:
    """Encodes an object. `classes` has the version of its class and of each base class below NSObject."""
    chain = b"".join(_NEW + _name(name) + _number(version) for name, version in classes.items())
    return _AN_OBJECT + _NEW + chain + _NS_OBJECT + fields + _END


def _value(value: str | int) -> bytes:
    """Encodes an attribute's name or value as an NSNumber, as an NSURL if it contains `://`, or else as an NSString."""
    if isinstance(value, int):
        return _object({"NSNumber": 0, "NSValue": 0}, _name("*") + _NEW + _name("i") + _name("i") + _number(value))
    string = _object({"NSString": 1}, _name("+") + _sized(value))
    return _object({"NSURL": 0}, _name("c") + b"\0" + string) if "://" in value else string
