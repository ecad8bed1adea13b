"""Discord's own OpenAPI description: what a request may hold, and which types there are."""

import json
import re
from functools import cache

import pytest
from jsonschema import Draft202012Validator

from tests.support.shared import ROOT

_FILE = ROOT.parent / "shared" / "specs" / "discord-openapi.json"
API = json.loads(_FILE.read_text()) if _FILE.exists() else {}
SCHEMAS = API.get("components", {}).get("schemas", {})
needs_spec = pytest.mark.skipif(not API, reason="Discord's API description is not in ../shared, so nothing is checked")


def members(enumeration):
    return {each["title"]: each["const"] for each in SCHEMAS[enumeration]["oneOf"]}


def faults_of_request(request, query, body):
    method, path = request.split(" ", 1)
    route, found = next(((route, found) for route, shape in _routes() if (found := shape.fullmatch(path))), ({}, None))
    if not (operation := route.get(method.lower())):
        return [f"{request} is no operation"]
    schemas = {each["name"]: each["schema"] for part in (route, operation) for each in part.get("parameters", ())}
    faults = []
    for name, value in (found.groupdict() | query).items():
        schema = schemas.get(name, {"not": {}})
        faults += _faults(schema, int(value) if schema.get("type") == "integer" else value)
    if wanted := operation.get("requestBody") if body is not None else None:
        schema = wanted["content"]["application/json"]["schema"]
        # The description forbids no key, and Discord ignores one that is misspelt.
        faults += _faults(schema | {"unevaluatedProperties": False}, body)
    elif body:
        faults.append("takes no body")
    return [f"{request}: {fault:.300}" for fault in faults]


@cache
def _routes():
    paths = sorted(API["paths"], key=lambda path: path.count("{"))  # So that `@me` is not taken for an ID.
    return [(API["paths"][path], re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path))) for path in paths]


def _faults(schema, value):
    validator = Draft202012Validator(schema | {"components": API["components"]})
    return [f"{error.json_path} {error.message}" for error in validator.iter_errors(value)]
