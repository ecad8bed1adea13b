"""Opens and answers prompts on a `BareHub`."""

from channelkit.approvals.calls import HeldHook
from channelkit.approvals.states import Actor, Verdict
from tests.support.steps import preview_of, suggesting

ADA = Actor("chat:1", "Ada")


async def note(bare, given, name="api", *, tool="Bash", of_subagent=False):
    hook = HeldHook(given := {"command": given} if isinstance(given, str) else given, suggesting("make a"))
    await bare.commit(bare.parts.calls.note, bare.sessions[name], tool, given, hook, of_subagent=of_subagent)
    return hook


async def ask(bare, command, request_id, name="api", asker=0):
    session, preview = bare.sessions[name], preview_of({"command": command})
    await bare.commit(bare.parts.relay.ask, session, session.connections[asker], request_id, "Bash", "", preview)
    return bare.parts.store.prompts.with_id(request_id)[0]


async def dialog(bare, command, request_id, name="api", **how):
    return await note(bare, command, name, **how), await ask(bare, command, request_id, name)


async def post(bare, text="Thanks", name="api"):
    return await bare.commit(bare.parts.posts.propose, bare.sessions[name], bare.parts.bridges["chat"], "1", text)


async def plan(bare, text="Do it", name="api"):
    hook = await note(bare, {"plan": text}, name, tool="ExitPlanMode")
    await bare.commit(bare.parts.plans.ask, bare.sessions[name], hook)
    return hook


async def questions(bare, *texts, name="api", **fields):
    hook = HeldHook({"questions": [{"question": each, "options": [{"label": "A"}]} | fields for each in texts]})
    await bare.commit(bare.parts.questions.ask, bare.sessions[name], hook)
    return hook, unclosed(bare)[-len(texts) :]


def unclosed(bare):
    return bare.parts.store.prompts.unclosed()


def now(bare, prompt):
    return bare.parts.store.prompts.get(prompt.token)


def answer(bare, prompt, word="allow", **how):
    """A question has no verdict of its own kind, so it is given one as if it were a permission request."""
    kind = bare.parts.relay if prompt.kind == "question" else bare.parts.kinds[prompt.kind]
    return bare.commit(lambda: kind.answer(now(bare, prompt), Verdict(word, ADA), **how))


def cards(bare, prompt):
    return [row.message.prompt for row in bare.parts.store.outbox.on_topic(prompt.token)]
