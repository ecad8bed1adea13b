import pytest

from channelkit.testing.github import TOKEN


@pytest.fixture
async def host(rig, chat, polled):
    rig.configure(github={"comment": True})
    await polled()
    return await rig.session("github", "chat")


@pytest.fixture
def propose(rig, chat, host):
    """Claude answers the next comment. Returns the button that allows the post."""

    async def answer(text):
        count = host._taken
        await rig.skip_until(lambda: len(host.events) > count)
        assert "not posted yet" in (await host.reply(await host.next_event(), text)).text
        return (await chat.shown(text))[1].buttons[0]

    return answer


def posts(github):
    return [each for each in github.exchanges if each.method == "POST"]


async def test_a_reply_is_posted_after_a_yes_and_never_triggers(rig, chat, github, repo, polled, propose):
    repo.comment(repo.open(), 1, "@claude why?")
    allow = await propose("Ask @claude about the *typo*.")
    await polled()
    assert not posts(github)
    await chat.tap(allow)
    await rig.skip_until(lambda: posts(github))
    assert repo.comments[-1]["body"].endswith(" -->\n\nAsk @claude about the *typo*.")
    repo.comment(1, 1, "@claude thanks")
    assert [event.content for event in await polled()] == ["why?", "thanks"]


async def test_posts_go_a_second_apart_and_into_their_review_thread(rig, chat, github, repo, propose):
    pull = repo.open(pull=True)
    repo.comment(pull, 1, "@claude one")
    buttons = [await propose("First.")]
    thread = repo.review_comment(pull, 2, "hm")["id"]
    repo.review_comment(pull, 1, "@claude two", thread=thread)
    buttons.append(await propose("Second."))
    for button in buttons:
        await chat.tap(button)
    await rig.skip_until(lambda: len(posts(github)) == 2, 0.25)
    assert [each.status for each in posts(github)] == [201, 201]
    assert (repo.review_comments[-1]["in_reply_to_id"], github.most_at_once) == (thread, 1)


@pytest.mark.parametrize("takes_effect", [True, False])
@pytest.mark.parametrize("kind", ["comment", "review_comment"])
async def test_a_retry_posts_once_even_after_a_restart(rig, chat, github, repo, polled, propose, takes_effect, kind):
    getattr(repo, kind)(repo.open(pull=True), 1, "@claude why?")
    github.fail("POST", 502, takes_effect=takes_effect)
    await chat.tap(await propose("A typo."))
    await rig.skip_until(lambda: posts(github), 0.25)
    await rig.stop()
    await rig.clock.advance(60)
    await polled()
    await polled()
    assert sum("A typo." in each["body"] for each in getattr(repo, f"{kind}s")) == 1
    assert TOKEN not in rig.log()


async def test_a_post_follows_a_renamed_repository(rig, chat, github, repo, propose):
    repo.comment(repo.open(), 1, "@claude why?")
    allow = await propose("A typo.")
    github.rename("acme/api", "acme/service")
    await chat.tap(allow)
    await rig.skip_until(lambda: len(repo.comments) == 2)


async def test_a_post_that_github_refuses_is_not_retried_and_names_the_permission(rig, chat, github, repo, propose):
    github.permissions.remove("issues=write")
    repo.comment(repo.open(), 1, "@claude why?")
    await chat.tap(await propose("A typo."))
    await rig.skip_until(lambda: "issues=write" in str(rig.status()))
    await rig.clock.advance(60)
    assert len(posts(github)) == 1


async def test_by_default_nothing_is_posted_and_github_gives_no_verdict(rig, chat, github, repo, polled):
    await polled()
    host = await rig.session("github", "chat")
    request_id = host.ask_permission()
    await chat.card(request_id)
    repo.comment(repo.open(), 1, f"@claude yes {request_id}")
    await polled()
    assert "not posted" in (await host.reply(await host.next_event(), "For you alone.")).text
    await chat.shown("For you alone.")
    assert (posts(github), host.verdicts) == ([], [])
