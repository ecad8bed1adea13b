"""Our requests and the fake's answers, against GitHub's own description of its API."""

import json
import re

import pytest
from jsonschema import Draft4Validator

from channelkit import Outgoing, load_bridge
from channelkit.testing.github.endpoints import ENDPOINTS
from channelkit.testing.github.repository import OUT_OF_TIME
from channelkit_bridges.github import GitHubBridge
from tests.support.shared import ROOT

SPEC = ROOT / ".tools/octokit/node_modules/@octokit/openapi/generated/api.github.com.json"
pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not SPEC.exists(), reason="GitHub's API description is missing: make .tools/octokit"),
]


def with_nulls(node):
    """OpenAPI's `nullable`, in JSON Schema's terms."""
    return {"anyOf": [{"type": "null"}, node]} if node.get("nullable") is True else node


def without_filler(answer):
    """The runs that only fill a page are alike, so one stands for all."""
    if "workflow_runs" in answer:
        runs = answer["workflow_runs"]
        answer["workflow_runs"] = [*runs[:1], *(run for run in runs[1:] if run["head_branch"] != "other")]
    return answer


class Description:
    def __init__(self):
        self.spec = json.loads(SPEC.read_text(), object_hook=with_nulls)

    def resolved(self, node):
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        return self.spec["components"][kind][name]

    def validate(self, value, schema):
        Draft4Validator({"allOf": [schema], "components": self.spec["components"]}).validate(value)

    def check(self, exchange):
        """Returns the operation's name."""
        paths = [path for path in self.spec["paths"] if re.fullmatch(re.sub(r"\{.*?\}", "[^/]+", path), exchange.path)]
        operation = self.spec["paths"][min(paths, key=lambda path: path.count("{"))][exchange.method.lower()]
        parameters = {each["name"]: each for each in map(self.resolved, operation.get("parameters", ()))}
        for name, value in exchange.query.items():
            self.validate(int(value) if value.isdecimal() else value, parameters[name]["schema"])
        if exchange.sent is not None:
            self.validate(exchange.sent, operation["requestBody"]["content"]["application/json"]["schema"])
        if exchange.status != 304:  # Any GET can be conditional, though few operations list it.
            response = self.resolved(operation["responses"][str(exchange.status)])
            if exchange.answer:
                self.validate(
                    without_filler(json.loads(exchange.answer)), response["content"]["application/json"]["schema"]
                )
        return operation["operationId"]


async def test_every_endpoint_is_used_and_answered_as_described(rig, github, repo, polled):
    rig.add(bridge := GitHubBridge())
    slow, pull = repo.start(), repo.open(pull=True)
    for _ in range(100):
        repo.start("other")
    await polled()
    repo.finish(repo.rerun(repo.finish(slow)))
    repo.cancel(repo.start("slow"), OUT_OF_TIME)
    repo.comment(pull, 1, "@claude one")
    repo.review_comment(pull, 1, "@claude two")
    for number, chat in enumerate(event.chat_id for event in await polled() if event.message_id):
        await bridge.publish(Outgoing(chat.removeprefix("github:"), "An answer.", key=str(number)))
    await load_bridge("github", rig.env).check()
    description = Description()
    assert len({description.check(exchange) for exchange in github.exchanges}) == len(ENDPOINTS) + 1
