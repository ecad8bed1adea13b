"""The gate and the relay against a model, over random histories of grants, prompts, verdicts and endings."""

import asyncio
import itertools
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from channelkit import Room
from channelkit.config.config_file import ConfigFile
from channelkit.hub.supervisor import Supervisor
from channelkit.hub.wiring import Engine
from channelkit.testing import Rig
from tests.support.chat import ChatBridge

senders = st.sampled_from("123")
sessions = st.sampled_from(["api", "docs"])
request_ids = st.sampled_from(["abcde", "fghij"])
words = st.sampled_from(["allow", "deny"])


class Client:
    bridges, enabled, relays, ready_at, congested, pid = frozenset({"chat"}), True, True, float("inf"), False, 0

    def __init__(self, name, verdicts):
        self.send_verdict = lambda request_id, behavior: verdicts.append((name, request_id, behavior))


class GateAndRelay(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.runner = tempfile.TemporaryDirectory(), asyncio.Runner()
        self.rig, self.chat = Rig(Path(self.folder.name)), ChatBridge()
        self.verdicts, self.expected = [], []
        self.issued = []
        """Every prompt so far: its session, ID and token, and whether it is open."""
        self.numbers = itertools.count()
        self.set_access({"1", "2"}, {"1"})
        self.run(self.start)

    def run(self, step):
        async def durably():
            result = step()
            result = await result if asyncio.iscoroutine(result) else result
            await self.engine.db.durable()
            return result

        return self.runner.run(durably())

    def start(self):
        self.engine = Engine(self.rig.home, ConfigFile(self.rig.home), self.rig.clock)
        Supervisor(self.engine, {"chat": self.chat}).request("chat", self.rig.env)
        self.sessions = {}
        for name in ("api", "docs"):
            self.open_session(name)

    def open_session(self, name):
        session = self.sessions[name] = self.engine.sessions.open(str(next(self.numbers)), name, "/")
        session.connections.append(Client(name, self.verdicts))
        session.note_connections()

    def teardown(self):
        self.runner.run(self.engine.tasks.cancel())
        self.engine.db.close()
        self.runner.close()
        self.folder.cleanup()

    def approves(self, sender):
        return sender in self.allowed & self.approvers

    def settle(self, prompt, word):
        prompt["open"] = False
        self.expected.append((prompt["session"], prompt["id"], word))

    @rule(allowed=st.sets(senders, min_size=1), approvers=st.sets(senders))
    def set_access(self, allowed, approvers):
        self.allowed, self.approvers = allowed, approvers
        room = {"allowFrom": ["*"], "requireMention": False}
        self.rig.write_access("chat", dmPolicy="allowlist", allowFrom=sorted(allowed), groups={"room": room})
        self.rig.configure(bridges={"chat": {"approvers": sorted(approvers)}})

    @rule(name=sessions, request_id=request_ids)
    def ask(self, name, request_id):
        session, preview = self.sessions[name], f"command {next(self.numbers)}"
        self.run(lambda: self.engine.relay.ask(session, session.connections[0], request_id, "Bash", "", preview))
        for earlier in self.issued:
            earlier["open"] &= (earlier["session"], earlier["id"]) != (name, request_id)
        token = self.engine.prompts.with_id(request_id)[0]["token"]
        self.issued.append({"session": name, "id": request_id, "token": token, "open": True})

    @rule(
        sender=senders,
        request_id=request_ids,
        word=words,
        how=st.sampled_from(["", "", "room", "forwarded", "edited", "bot"]),
    )
    def type_verdict(self, sender, request_id, word, how):
        fields = {"room": Room("room")} if how == "room" else {how: True} if how else {}
        text = f"{'yes' if word == 'allow' else 'no'} {request_id}"
        receipt = self.run(lambda: self.chat.say(text, sender, **fields))
        twins = [prompt for prompt in self.issued if prompt["id"] == request_id]
        still_open = [prompt for prompt in twins if prompt["open"]]
        may = self.approves(sender) and how in ("", "room") and len(still_open) == 1
        if sender not in self.allowed and how != "room":
            assert receipt.status == "refused"
        elif not twins or how == "bot":
            assert receipt.status == "accepted"
        elif receipt.status == "verdict":
            assert may
            self.settle(still_open[0], word)
        else:
            assert receipt.status in ("forbidden", "stale")
            assert not may or len(twins) > 1

    @precondition(lambda self: self.issued)
    @rule(sender=senders, word=words, position=st.integers(0, 3))
    def tap(self, sender, word, position):
        prompt = self.issued[-1 - position % len(self.issued)]
        self.run(lambda: self.chat.tap(f"p:{prompt['token']}:{word}", sender))
        if prompt["open"] and self.approves(sender):
            self.settle(prompt, word)

    @rule(name=sessions)
    def restart_session(self, name):
        self.run(lambda: self.engine.relay.close_all(self.sessions[name], "closed"))
        self.engine.sessions.forget(self.sessions[name])
        self.open_session(name)
        for prompt in self.issued:
            prompt["open"] &= prompt["session"] != name

    @rule()
    def expire(self):
        self.run(lambda: self.engine.relay.expire(-1))
        for prompt in self.issued:
            prompt["open"] = False

    @invariant()
    def only_the_expected_verdicts_were_sent(self):
        assert self.verdicts == self.expected


TestGateAndRelay = GateAndRelay.TestCase
TestGateAndRelay.settings = settings(
    derandomize=True, max_examples=40, stateful_step_count=40, deadline=None, database=None
)
