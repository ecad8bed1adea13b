"""The check that the `fake` fixture makes of every request. Where it cannot be made, this skips."""

from tests.discord.spec import faults_of_request, needs_spec


@needs_spec
def test_a_request_is_held_to_discords_description():
    assert faults_of_request("POST /channels/1/messages", {}, {"content": "hello"}) == []
    assert faults_of_request("POST /channels/1/messages", {}, {"contents": "hello"})
    assert faults_of_request("POST /channels/1/messages", {}, {"attachments": [{"id": 0}]})
    assert faults_of_request("GET /channels/1/messages", {"limit": "101"}, None)
    assert faults_of_request("GET /channels/x/messages", {}, None)
    assert faults_of_request("GET /channels/1/message", {}, None)
