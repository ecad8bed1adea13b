"""Writes `message.attributedBody`, an `NSAttributedString` in Apple's typedstream format."""

from collections.abc import Mapping

Run = tuple[str, Mapping[str, str | int]]

_START = (
    b"\x04\x0bstreamtyped\x81\xe8\x03\x84\x01@\x84\x84\x84\x12NSAttributedString\x00\x84\x84\x08NSObject\x00"
    b"\x85\x92\x84\x84\x84\x08NSString\x01\x94\x84\x01+"
)
_NEW, _END = b"\x84", b"\x86"
# References to what `_START` has introduced.
_AN_OBJECT, _NS_OBJECT = b"\x92", b"\x94"


def attributed_body(*pieces: str | Run) -> bytes:
    """A piece is text, or text with its attributes."""
    runs = [(piece, {}) if isinstance(piece, str) else piece for piece in pieces]
    blob = _START + _sized("".join(text for text, _ in runs)) + _END
    seen: list[Mapping[str, str | int]] = []
    for text, attributes in runs:
        if is_new := attributes not in seen:
            seen.append(attributes)
        blob += _name("iI") + _number(seen.index(attributes) + 1) + _number(len(text.encode("utf-16-le")) // 2)
        if is_new:
            pairs = b"".join(_value(key) + _value(value) for key, value in attributes.items())
            blob += _object({"NSDictionary": 0}, _name("i") + _number(len(attributes)) + pairs)
    return blob + _END


def _number(value: int) -> bytes:
    if value < 128:
        return bytes([value])
    return b"\x81" + value.to_bytes(2, "little") if value < 2**15 else b"\x82" + value.to_bytes(4, "little")


def _sized(text: str) -> bytes:
    return _number(len(text.encode())) + text.encode()


def _name(name: str) -> bytes:
    return _NEW + _sized(name)


def _object(classes: Mapping[str, int], fields: bytes) -> bytes:
    chain = b"".join(_NEW + _name(name) + _number(version) for name, version in classes.items())
    return _AN_OBJECT + _NEW + chain + _NS_OBJECT + fields + _END


def _value(value: str | int) -> bytes:
    if isinstance(value, int):
        return _object({"NSNumber": 0, "NSValue": 0}, _name("*") + _NEW + _name("i") + _name("i") + _number(value))
    string = _object({"NSString": 1}, _name("+") + _sized(value))
    return _object({"NSURL": 0}, _name("c") + b"\0" + string) if "://" in value else string
