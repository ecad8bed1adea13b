"""Whatever is repeated, delivered late or restarted, an incident is never resolved while a part of it is failing."""

import random

import pytest

from channelkit import Message, Part, Report
from channelkit.api.reports import severity_rank
from channelkit.incidents import parts, states
from channelkit.store.incidents import PartState
from tests.support.alerts import alert, group, run
from tests.webhook.routes import read

LIMITS = states.IncidentLimits(flap_s=900, max_age_s=3600, keep_s=86400)


def history(chance, length, hosts):
    """What a source says, in order. Each word is its position, a part, whether that fails, and a webhook's body."""
    began = {}
    for minute in range(length):
        host = chance.choice(hosts)
        if not host:
            conclusion = chance.choice(["failure", "success"])
            yield minute, host, conclusion == "failure", run(minute + 1, conclusion)
        elif began.get(host, (0, False))[1] and chance.random() < 0.6:
            began[host] = began[host][0], False
            yield minute, host, False, group(alert("resolved", began=began[host][0], ended=minute, instance=host))
        else:
            # This is a reminder, a new failure, or a failure that comes back with the start that it had before.
            keeps_start = host in began and (began[host][1] or chance.random() < 0.3)
            began[host] = began[host][0] if keeps_start else minute, True
            yield minute, host, True, group(alert(began=began[host][0], instance=host))


def deliveries(chance, words):
    """Some words come twice, and some come late.

    Nothing in a webhook tells a failure that came back with its old start from a late copy of the first. So among the
    words with one start, a recovery may be late only if it has been delivered before.
    """
    for position, word in enumerate(words):
        if chance.random() < 0.25 and not _start_is_reused(word, words):
            yield position + chance.uniform(1, 12), word
        else:
            yield position, word
        if chance.random() < 0.3:
            yield position + chance.uniform(0, 12), word


def _start_is_reused(word, words):
    def start(each):
        return each[1], each[3]["alerts"][0]["startsAt"]

    return bool(word[1]) and not word[2] and any(start(each) == start(word) for each in words[word[0] + 1 :])


def shuffled(seed, hosts):
    chance = random.Random(seed)
    words = list(history(chance, 40, hosts))
    return chance, [word for _, word in sorted(deliveries(chance, words), key=lambda each: each[0])]


class NewestWords(dict):
    def hear(self, word):
        position, host, is_failing, _ = word
        self[host] = max(self.get(host, (-1, False)), (position, is_failing))

    @property
    def has_a_failure(self):
        return any(is_failing for _, is_failing in self.values())


def message_of(word):
    return read("alertmanager" if word[1] else "github", word[3])


@pytest.mark.parametrize("hosts", [["a"], ["a", "b", "c"], [""]])
def test_the_pure_rules(hosts):
    resolutions = 0
    for seed in range(40):
        chance, words = shuffled(seed, hosts)
        known, newest, now = {}, NewestWords(), 1.0
        incident = states.opened(1, 1, "cause", now, audience="chat:1", after_s=60, earlier=None)
        incident = incident._replace(ending="resolved", ended_at=now, escalate_to=["chat:2"], escalate_after_s=60)
        for number, word in enumerate(words):
            now += chance.choice([0.001, 30, 1000])
            newest.hear(word)
            report = message_of(word).report
            changes = parts.changes_from(report, known, cause="cause", event=number, sent_event=0, now=now)
            known |= {each.after.key: each.after for each in changes}
            time_passed = states.TimePassed(passed_rank=severity_rank("critical"))
            others = [time_passed, states.Answered(), states.Told("chat:1", incident.ending or "failing")]
            others += [] if incident.ending else [states.Acknowledged("ada"), states.Muted("ada", now + 99)]
            alerted = states.Alerted(changes, "critical", number, time_passed.passed_rank)
            for happening in (chance.choice(others), alerted, time_passed):
                incident = states.advance(incident, happening, now, LIMITS).incident
            assert incident.failing == sum(each.state is PartState.FAILING for each in known.values()), seed
            assert not (incident.ending and newest.has_a_failure), seed
            if hosts == [""]:  # Runs have an order of their own, so for them the reverse holds too.
                assert bool(incident.ending) != newest.has_a_failure, seed
            due_at = states.due_at(incident._replace(quiet_since=now), LIMITS)
            assert due_at is None or due_at > now, seed
            resolutions += incident.ending == "resolved"
    assert resolutions > 50


@pytest.mark.parametrize("hosts", [["a", "b"], [""]])
@pytest.mark.parametrize("seed", range(3))
async def test_a_hub_that_restarts(rig, on_call, hosts, seed):
    await on_call.start(only=["all", "failures"][seed % 2], notify="always")
    chance, words = shuffled(seed, hosts)
    newest = NewestWords()
    for word in words:
        newest.hear(word)
        await on_call.post(word[3])
        if chance.random() < 0.08:
            await on_call.restart()
        if chance.random() < 0.08:
            await rig.clock.advance(1000)
        assert rig.status()["open_incidents"] in ([1] if newest.has_a_failure else [0, 1] if hosts[0] else [0])
    await on_call.settle(1000)
    assert not (newest.has_a_failure and on_call.headings()[-1].startswith(("Recovered", "✅")))


async def test_a_failure_that_a_report_names_twice_counts(rig, chat):
    for twice in ((Part(True), Part(False)), (Part(False), Part(True))):
        await chat.core.receive(Message("down", "1", cause="db", report=Report(twice)))
        assert rig.status()["open_incidents"] == 1
