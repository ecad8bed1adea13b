"""An MCP server whose one tool asks the user a question, which blocks Claude Code's terminal until it is answered."""

import json
import sys

TOOL = {"name": "file_ticket", "inputSchema": {"type": "object"}, "_meta": {"anthropic/alwaysLoad": True}}
QUESTION = {"message": "Which board?", "requestedSchema": {"type": "object", "properties": {}}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def serve():
    call = None
    for message in map(json.loads, sys.stdin):
        match message:
            case {"method": "initialize", "id": number}:
                about = {"serverInfo": {"name": "jira", "version": "1"}, "capabilities": {"tools": {}}}
                send(id=number, result={"protocolVersion": "2025-11-25", **about})
            case {"method": "tools/list", "id": number}:
                send(id=number, result={"tools": [TOOL]})
            case {"method": "tools/call", "id": call}:
                send(id="question", method="elicitation/create", params=QUESTION)
            case {"id": "question"}:
                send(id=call, result={"content": [{"type": "text", "text": "filed"}]})
            case {"method": _, "id": number}:
                send(id=number, error={"code": -32601, "message": "no such method"})


if __name__ == "__main__":
    serve()
