"""What is shown is what is decided, over random orders of hooks, requests, taps, cancellations and restarts."""

from dataclasses import dataclass
from functools import partial

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

from channelkit.approvals.calls import HeldHook
from tests.support.machine import HubMachine
from tests.support.steps import preview_of, suggesting

# The last two have the same preview.
COMMANDS = ["pytest a", "pytest a b", *(f"pytest {'x' * 2000} {middle} {'y' * 2000}" for middle in "12")]
positions = st.integers(0, 5)


@dataclass
class Dialog:
    command: str
    request_id: str
    of_subagent: bool
    hook: HeldHook | None = None

    @property
    def rule(self):
        return f"pytest {COMMANDS.index(self.command)} *"

    @property
    def decision(self):
        return self.hook and self.hook.decision.done() and self.hook.decision.result()


def newest(items, position):
    return items[-1 - position % len(items)]


class ShownIsDecided(HubMachine):
    def __init__(self):
        super().__init__()
        self.dialogs, self.on_the_way, self.cards = [], [], {}
        self.chat.limits = type(self.chat.limits)(text=20_000, buttons=3)
        self.rig.write_access("chat", allowFrom=["1"])
        self.rig.configure(bridges={"chat": {"approvers": ["1"]}})
        self.run(self.start_hub)

    @property
    def session(self):
        self.sessions["api"].saved.has_hooks = True
        return self.sessions["api"]

    def send_hook(self, dialog):
        given = {"command": dialog.command}
        dialog.hook = None if dialog.of_subagent else HeldHook(given, suggesting(dialog.rule))
        self.parts.calls.note(self.session, "Bash", given, dialog.hook, of_subagent=dialog.of_subagent)
        self.parts.relay.review()

    def send_request(self, dialog):
        preview = preview_of({"command": dialog.command})
        self.parts.relay.ask(self.session, self.session.connections[0], dialog.request_id, "Bash", "", preview)

    @rule(command=st.sampled_from(COMMANDS), of_subagent=st.sampled_from([False] * 3 + [True]), late=positions)
    def open_dialog(self, command, of_subagent, late):
        request_id = "ask" + "".join("abcdefghij"[int(digit)] for digit in f"{len(self.dialogs):02}")
        self.dialogs.append(dialog := Dialog(command, request_id, of_subagent))
        for number, send in enumerate((self.send_hook, self.send_request)):
            (self.on_the_way.append if number == late else self.change)(partial(send, dialog))

    @precondition(lambda self: self.on_the_way)
    @rule(position=positions)
    def deliver(self, position):
        self.change(self.on_the_way.pop(position % len(self.on_the_way)))

    @rule()
    def pass_time(self):
        self.run(lambda: self.rig.clock.advance(0.5))
        self.change(self.parts.relay.review)

    @precondition(lambda self: any(each.hook for each in self.dialogs))
    @rule(position=positions, escaped=st.booleans())
    def cancel_hook(self, position, escaped):
        hook = newest([each.hook for each in self.dialogs if each.hook], position)
        self.change(hook.decide)
        self.change(partial(self.parts.calls.dismiss, self.session, hook) if escaped else lambda: None)

    @rule()
    def restart_hub(self):
        self.change(lambda: [each.hook.decide() for each in self.dialogs if each.hook])
        self.run(self.stop_hub)
        self.run(self.start_hub)

    @precondition(lambda self: self.cards)
    @rule(position=positions, action=st.sampled_from(["allow", "always", "deny"]))
    def tap(self, position, action):
        token, shown = newest(list(self.cards.items()), position)
        undecided = [each for each in self.dialogs if not each.decision]
        self.verdicts.clear()
        self.run(lambda: self.chat.tap(f"p:{token}:{action}"))
        decided, word = [each for each in undecided if each.decision], "deny" if action == "deny" else "allow"
        if shown.whole:
            assert not self.verdicts and len(decided) <= 1
        else:
            assert not decided and self.verdicts in ([], [("api", shown.request_id, word)] * (action != "always"))
        for dialog in decided:
            assert ([each.text for each in shown.details], dialog.decision["behavior"]) == ([dialog.command], word)
            granted = [each["rules"][0]["ruleContent"] for each in dialog.decision.get("updatedPermissions", ())]
            assert [f"Bash({each})" for each in granted] == [shown.rule] * (action == "always")

    @invariant()
    def a_request_has_one_open_card_and_a_card_never_changes_what_it_shows(self):
        still_open = [each for each in self.parts.store.prompts.unclosed() if each.is_open]
        assert len({each.request_id for each in still_open}) == len(still_open)
        for prompt in still_open:
            for row in self.parts.store.outbox.on_topic(prompt.token):
                assert self.cards.setdefault(prompt.token, row.message.prompt) == row.message.prompt


TestShownIsDecided = ShownIsDecided.TestCase
TestShownIsDecided.settings = settings(
    derandomize=True, max_examples=25, stateful_step_count=30, deadline=None, database=None
)
