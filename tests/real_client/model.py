"""A scripted `POST /v1/messages`. Each request of the main conversation gets the script's next step."""

import itertools
import json
from collections import deque

from aiohttp import web

from channelkit.testing import until

LAST_WORDS = "The script has ended."
_numbers = itertools.count(1)


def use(tool, /, **arguments):
    return {"type": "tool_use", "id": f"toolu_{next(_numbers):04}", "name": tool, "input": arguments}


def say(text):
    return {"type": "text", "text": text}


class Model:
    def __init__(self):
        self.steps = deque()
        self.steps_for = {}
        self.requests = []
        self.input_tokens = 1
        self.app = web.Application(client_max_size=2**26)
        self.app.router.add_post("/v1/messages", self._answer)

    def script(self, *steps):
        """A step is a block, a list of blocks, or an async function that returns either while the client waits."""
        self.steps.extend(steps)

    def script_for(self, words, *steps):
        """Steps for the one conversation that holds these words, among several that run side by side."""
        self.steps_for.setdefault(words, deque()).extend(steps)

    def result(self, call):
        """What Claude was told came of a tool call, as (text, is_error); None until then."""
        for request in self.requests:
            for message in request["messages"]:
                for block in message["content"] if isinstance(message["content"], list) else ():
                    if block.get("tool_use_id") == call["id"]:
                        return _text_of(block.get("content", "")), block.get("is_error", False)
        return None

    async def outcome(self, call):
        return await until(lambda: self.result(call), 45)

    def context(self):
        """All that Claude was shown in the latest request."""
        return json.dumps(self.requests[-1], ensure_ascii=False)

    async def _answer(self, request):
        body = await request.json()
        step = say(LAST_WORDS)
        if body.get("tools"):  # The client's side requests, such as for a title, offer none.
            self.requests.append(body)
            said = json.dumps(body["messages"])
            steps = next((steps for words, steps in self.steps_for.items() if words in said), self.steps)
            step = steps.popleft() if steps else step
            step = await step() if callable(step) else step
        if isinstance(step, web.Response):
            return step
        events = _stream(body["model"], step if isinstance(step, list) else [step], self.input_tokens)
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=text, content_type="text/event-stream")


def _text_of(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def _stream(model, blocks, input_tokens):
    usage = {"input_tokens": input_tokens, "output_tokens": 1}
    message = {"id": f"msg_{next(_numbers)}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    yield {"type": "message_start", "message": message | {"content": []}}
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = say(""), {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = (
                block | {"input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if blocks[-1]["type"] == "text" else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}
