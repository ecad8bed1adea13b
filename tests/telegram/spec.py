"""The Bot API as Telegram describes it: what a request may hold, and a sample of any type."""

import json
import re

import pytest

from tests.support.shared import ROOT

_FILE = ROOT.parent / "shared" / "specs" / "telegram-bot-api.json"
API = json.loads(_FILE.read_text()) if _FILE.exists() else {}
TYPES = API.get("types", {})
needs_spec = pytest.mark.skipif(not API, reason="the Bot API's description is not in ../shared, so nothing is checked")

_PLAIN = {"String": str, "Integer": int, "Float": int | float, "Boolean": bool, "InputFile": tuple}
_AS_FORM_FIELD = {"Integer": r"-?\d+", "Boolean": "true|false"}


def faults_of_request(method, fields):
    if method not in API["methods"]:
        return [f"{method} is no method"]
    return _faults(method, API["methods"][method], fields, in_form=True)


def _faults(name, described, value, *, in_form=False):
    fields = {field["name"]: field for field in described.get("fields", ())}
    faults = [f"{name} has no {key}" for key in value if key not in fields]
    for key, field in fields.items():
        if key not in value:
            faults += [f"{name} needs {key}"] * field["required"]
        elif not any(_is(value[key], kind, in_form) for kind in field["types"]):
            faults.append(f"{name}.{key} is no {field['types']}: {value[key]!r:.200}")
    return faults


def _is(value, kind, in_form=False):
    if kind.startswith("Array of "):
        return isinstance(value, list) and all(_is(each, kind.removeprefix("Array of ")) for each in value)
    if in_form and kind in _AS_FORM_FIELD and isinstance(value, str):
        return bool(re.fullmatch(_AS_FORM_FIELD[kind], value))
    if kind in _PLAIN:
        return isinstance(value, _PLAIN[kind])
    if subtypes := TYPES[kind].get("subtypes"):
        return any(_is(value, each) for each in subtypes)
    return isinstance(value, dict) and not _faults(kind, TYPES[kind], value)


def sample(kind, path="", *, whole=False):
    """Each string in it is the path to its field. With `whole`, it has its own optional fields too."""
    if kind.startswith("Array of "):
        return [sample(kind.removeprefix("Array of "), path, whole=whole)]
    if kind in _PLAIN:
        return {"String": f"«{path}»", "Boolean": True}.get(kind, 1)
    if subtypes := TYPES[kind].get("subtypes"):
        return sample(subtypes[0], path)
    made = {}
    for field in TYPES[kind].get("fields", ()):
        if fixed := re.search(r'always "(\w+)"', field["description"]):
            made[field["name"]] = fixed[1]
        elif field["required"] or whole:
            made[field["name"]] = sample(field["types"][0], f"{path}.{field['name']}")
    return made
