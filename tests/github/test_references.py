"""GitHub does not say which comment another one answers. Only the chat ties them together."""

import pytest

from channelkit import Outgoing
from channelkit_bridges.github import GitHubBridge
from tests.support.references import Watch
from tests.support.steps import finished


@pytest.mark.parametrize("kind", ["comment", "review_comment"])
async def test_an_answer_to_our_post_comes_in_the_same_chat(rig, monkeypatch, repo, polled, kind):
    watch = Watch(rig, monkeypatch, GitHubBridge)
    await polled()
    write, pull = getattr(repo, kind), repo.open(pull=True)
    first = write(pull, 1, "@claude why?")
    asked = await watch.next()
    posted = await finished(rig, watch.bridge.publish(Outgoing(asked.chat, "A typo.", key="k1")))
    assert [asked.id, posted] == [str(each["id"]) for each in getattr(repo, f"{kind}s")]
    write(pull, 1, "@claude thanks", **({"thread": first["id"]} if kind == "review_comment" else {}))
    answer = await watch.next()
    assert (answer.chat, answer.reply_to) == (asked.chat, "")
