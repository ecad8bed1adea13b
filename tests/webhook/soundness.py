"""Whatever a body lacks or gets wrong, it becomes a proper message or is ignored for a reason."""

import copy
import json
import random

from channelkit import Message
from channelkit_bridges.webhook.providers import Delivery
from tests.webhook.routes import as_bytes, endpoint

WRONG_VALUES = [None, None, "", 0, 1.5, True, [], [None], {}, {"": []}, "\ud800"]


def assert_sound(outcome):
    if isinstance(outcome, Message):
        assert outcome.title.strip()
        assert outcome.text.startswith(outcome.title)
        assert all(value and isinstance(value, str) for value in outcome.meta.values())
    else:
        assert outcome.reason


def assert_survives_damage(provider, raw, authors, rounds):
    """Each round makes some fields missing, null or of another type. The body seeds the choice."""
    chance, route = random.Random(raw), endpoint(provider, authors=authors)
    for _ in range(rounds):
        body = json.loads(raw)
        spots = list(_places(body))
        for node, key in chance.sample(spots, 1 + len(spots) // chance.choice([3, 10, 30])):
            node[key] = copy.copy(chance.choice(WRONG_VALUES))
            if isinstance(node, dict) and chance.random() < 0.3:
                del node[key]
        outcome = route.to_message(Delivery(as_bytes(body), {}))
        assert_sound(outcome)
        assert "None" not in getattr(outcome, "text", ""), body


def _places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from _places(child)
