"""The manual: its links lead somewhere, and its references match the code."""

import ast
import dataclasses
import inspect
import re
import textwrap
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from pydantic import BaseModel

import channelkit
import channelkit.testing
from channelkit.testing.contract import Platform
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
PLAIN = str | bytes | int | float | tuple | None


def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    for token in (each for block in blocks(page) for each in (block, *(block.children or ()))):
        yield from filter(None, (token.attrGet("href"), token.attrGet("src")))
        if token.type.startswith("html"):
            yield from re.findall(r'(?:href|src)="([^"]+)"', token.content)


def anchors(page):
    """As GitHub makes them, for headings that do not repeat."""
    tokens = blocks(page)
    headings = [tokens[number + 1] for number, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ("".join(child.content for child in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def resolves(page, link):
    address = urlsplit(link)
    if address.scheme:
        return True
    target = page.parent / unquote(address.path) if address.path else page
    return target.exists() and (not address.fragment or unquote(address.fragment) in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def outline(name, parameters=None, *, is_async=False):
    """What a page and the code must agree on, as one line."""
    return "async " * is_async + name + ("" if parameters is None else f"({parameters})")


def shown_in(page):
    """The entries of the page's `text` blocks. An indented one is a member of the one above."""
    for block in (each for each in blocks(page) if each.info == "text"):
        owner, code = "", re.sub(r" *#.*", "", block.content)
        joined = re.sub(r",\n +", ", ", code)
        for line in filter(str.strip, joined.splitlines()):
            prefix = f"{owner}." if line.startswith(" ") else ""
            if call := re.fullmatch(r" *((?:async )?(\w+)\(.*\))(?: -> .+)?", line):
                names = [call[2]]
                yield entry(prefix, call[1])
            else:
                names = line.strip().split(", ")
                yield from (prefix + name for name in names)
            owner = owner if prefix else names[-1]


def entry(prefix, written):
    call = re.fullmatch(r"(async )?(\w+)\((.*)\)", written)
    if not call:
        return prefix + written
    parameters = ast.unparse(ast.parse(f"def _({call[3]}): ...").body[0].args)
    return outline(prefix + call[2], parameters, is_async=bool(call[1]))


def described_in(page):
    """Each name that has a sentence: in a table's row, or under a heading of its own, which makes rows its members."""
    for section in re.split(r"^#+ ", page.read_text(), flags=re.MULTILINE):
        heading = re.match(r"`(\w+)`\n\n[A-Z].+\.", section)
        if heading and "```text" not in section:
            yield heading[1]
        for row in re.findall(r"^\| (`.+) \| \S.*\. \|$", section, re.MULTILINE):
            protocol, _, names = row.rpartition(" | ")
            owner = protocol.strip("`") or (heading and heading[1])
            if protocol:
                yield owner
            yield from (entry(f"{owner}." if owner else "", each) for each in re.findall("`(.+?)`", names))


def parameters_of(function):
    """Names, order and kinds, with the defaults that are plain values. Any other default is written `...`."""

    def bare(parameter):
        is_plain = parameter.default is parameter.empty or isinstance(parameter.default, PLAIN)
        return parameter.replace(annotation=parameter.empty, default=parameter.default if is_plain else ...)

    kept = [bare(each) for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return str(inspect.Signature(kept))[1:-1].replace("=Ellipsis", "=...")


def set_on_self(owner):
    source = ast.parse(textwrap.dedent(inspect.getsource(owner)))
    stored = (each for each in ast.walk(source) if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store))
    return {each.attr for each in stored if ast.unparse(each.value) == "self"}


def defined(name, value):
    if not inspect.isclass(value):
        is_function = inspect.isfunction(value)
        yield outline(name, parameters_of(value) if is_function else None, is_async=inspect.iscoroutinefunction(value))
        return
    takes_arguments = "__init__" in vars(value) and not getattr(value, "_is_protocol", False)
    yield outline(name, parameters_of(value) if takes_arguments else None)
    ours = [each for each in value.__mro__ if each.__module__.startswith("channelkit.")]
    members = {member for each in ours for member in (*vars(each), *inspect.get_annotations(each), *set_on_self(each))}
    if dataclasses.is_dataclass(value):
        members -= {field.name for field in dataclasses.fields(value)}  # They are the constructor's parameters.
    for member in members - set(dir(BaseModel) if issubclass(value, BaseModel) else ()):
        if not member.startswith("_"):
            found = getattr(value, member, None)
            parameters = parameters_of(found) if inspect.isroutine(found) else None
            yield outline(f"{name}.{member}", parameters, is_async=inspect.iscoroutinefunction(found))


def public(module):
    return {line for name in module.__all__ for line in defined(name, getattr(module, name))}


def fields():
    values = [(name, getattr(channelkit, name)) for name in channelkit.__all__]
    kinds = [(name, value) for name, value in values if dataclasses.is_dataclass(value)]
    return {f"{name}.{field.name}" for name, value in kinds for field in dataclasses.fields(value)}


def assert_same(page, on_page, in_code):
    mistakes = [f"{page} lacks {each}" for each in sorted(in_code - on_page)]
    mistakes += [f"the code lacks {each}" for each in sorted(on_page - in_code)]
    assert not mistakes, "\n".join(mistakes)


def test_the_api_reference_has_a_sentence_on_each_public_name():
    page = ROOT / "docs/reference/api.md"
    assert_same(page.name, {*shown_in(page), *described_in(page)}, public(channelkit) | fields())


def test_the_testing_page_is_the_test_kit():
    in_code = public(channelkit.testing) | set(defined("Platform", Platform))
    # `FakeChat` is a bridge, and the API reference has what any bridge has.
    as_a_bridge = {
        line.replace("Bridge.", "FakeChat.")
        for kind in (
            channelkit.Bridge,
            channelkit.Sends,
            channelkit.Edits,
            channelkit.Reacts,
            channelkit.Types,
            channelkit.Downloads,
        )
        for line in defined("Bridge", kind)
    }
    assert_same("testing.md", set(shown_in(ROOT / "docs/reference/testing.md")), in_code - as_a_bridge)
