"""The gate and the relay against a model, over random histories of grants, prompts, verdicts, endings and restarts."""

import contextlib
import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

from channelkit import Room, Unavailable
from channelkit.approvals.states import CloseCause
from tests.support.disk import failing_commits
from tests.support.machine import HubMachine

senders = st.sampled_from("123")
sessions = st.sampled_from(["api", "docs"])
request_ids = st.sampled_from(["abcde", "fghij"])
words = st.sampled_from(["allow", "deny"])


class GateAndRelay(HubMachine):
    def __init__(self):
        super().__init__()
        self.expected = []
        self.issued = []
        """Every prompt so far: its session, ID and token, and whether it is open."""
        self.numbers = itertools.count()
        self.set_access({"1", "2"}, {"1"})
        self.run(self.start_hub)

    def approves(self, sender):
        return sender in self.allowed & self.approvers

    def settle(self, prompt, word, sender):
        prompt.update(open=False, actor=f"chat:{sender}")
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
        self.change(lambda: self.parts.relay.ask(session, session.connections[0], request_id, "Bash", "", preview))
        for earlier in self.issued:
            earlier["open"] &= (earlier["session"], earlier["id"]) != (name, request_id)
        token = self.parts.store.prompts.with_id(request_id)[0].token
        self.issued.append({"session": name, "id": request_id, "token": token, "open": True, "actor": ""})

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
            self.settle(still_open[0], word, sender)
        else:
            assert receipt.status in ("forbidden", "stale")
            assert not may or len(twins) > 1

    @precondition(lambda self: self.issued)
    @rule(sender=senders, word=words, position=st.integers(0, 3))
    def tap(self, sender, word, position):
        prompt = self.issued[-1 - position % len(self.issued)]
        self.run(lambda: self.chat.tap(f"p:{prompt['token']}:{word}", sender))
        if prompt["open"] and self.approves(sender):
            self.settle(prompt, word, sender)

    @rule(name=sessions)
    def restart_session(self, name):
        self.change(lambda: self.parts.calls.close_all(self.sessions[name], CloseCause.SESSION_ENDED))
        self.change(lambda: self.parts.sessions.forget(self.sessions[name]))
        self.identities[name] = str(next(self.numbers))
        self.change(lambda: self.connect(name))
        for prompt in self.issued:
            prompt["open"] &= prompt["session"] != name

    @rule()
    def restart_hub(self):
        self.run(self.stop_hub)
        self.run(self.start_hub)

    @precondition(lambda self: self.issued)
    @rule(sender=senders, word=words)
    def tap_while_commits_fail(self, sender, word):
        async def tap():
            async with failing_commits(self.rig, "UPDATE ON prompts"):
                with contextlib.suppress(Unavailable):
                    await self.chat.tap(f"p:{self.issued[-1]['token']}:{word}", sender)

        self.run(tap)

    @rule()
    def expire(self):
        self.change(lambda: self.parts.prompts.expire(-1))
        for prompt in self.issued:
            prompt["open"] = False

    @invariant()
    def only_the_expected_verdicts_were_sent(self):
        assert self.verdicts == self.expected

    @invariant()
    def the_store_says_which_are_open_and_who_decided(self):
        for prompt in self.issued:
            stored = self.parts.store.prompts.get(prompt["token"])
            assert (stored.is_open, stored.actor) == (prompt["open"], prompt["actor"])


TestGateAndRelay = GateAndRelay.TestCase
TestGateAndRelay.settings = settings(
    derandomize=True, max_examples=25, stateful_step_count=40, deadline=None, database=None
)
