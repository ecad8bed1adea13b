"""Counts what a finished week has cost, and what it has achieved. None stands for what a version cannot do."""

from collections.abc import Sequence

from devtools.bench.week.forge import CiRun, Forge
from devtools.bench.week.outcomes import FAILS, RECOVERS, OwedNews
from devtools.bench.week.settings import HAS_VOICE
from devtools.bench.week.story import UNWATCHED_OUTAGE, Story
from devtools.bench.week.worker import WorkerClaude
from devtools.bench.week.world import IS_THE_RELEASE, World

LIMIT_TOLD_WITHIN_S = 1200


def figures_of(world: World, story: Story, forge: Forge, workers: Sequence[WorkerClaude]) -> dict[str, object]:
    phone = world.phone
    claudes = [*world.all_sessions, *workers]
    told = _whether_told(world, story, forge)
    taps = [each.text for each in phone.entries if each.kind == "tap"]
    reviews_decided = sum(each.startswith(("[Push]", "[Discard]")) for each in taps)
    only_in_this_version = {
        "summaries": sum(each.text.startswith("Summary since") for each in phone.received),
        "outage_taps": sum(each.startswith(("[Acknowledge]", "[Mute")) for each in taps),
        "has_escalated": any(UNWATCHED_OUTAGE in each.text for each in world.teammates_phone.received),
    }
    return {
        "notifications": phone.count("sound"),
        "silent": phone.count("silent"),
        "edits": phone.count("edit"),
        "taps": phone.count("tap", "command"),
        "fix_taps": reviews_decided + sum(each.prompts_answered for each in workers),
        "turns": sum(each.turns for each in claudes),
        "fixes": len(forge.fixes_shipped()),
        "commits": forge.commits_shipped(),
        "phone_characters": sum(len(each.text) for each in phone.received),
        "claude_characters": sum(each.characters for each in claudes),
        "teammates_notifications": world.teammates_phone.count("sound"),
        "outcomes": len(told),
        "untold": [what for what, is_told in told.items() if not is_told],
        "has_voice": HAS_VOICE,
        **(dict.fromkeys(only_in_this_version) if IS_THE_RELEASE else only_in_this_version),
    }


def _whether_told(world: World, story: Story, forge: Forge) -> dict[str, bool]:
    """Prompts and failed turns count once each, so that every version has the same list."""
    entries = world.phone.entries
    told = {str(each): each.is_told(entries) for each in (*story.owed, *map(_news_of, forge.runs))}
    asked = [request_id for each in world.all_sessions for request_id in each.asked]
    told["every prompt of a terminal"] = all(any(one in each.text for each in entries) for one in asked)
    failed_at = [moment for each in world.all_sessions for moment in each.failed_at]
    limits = [OwedNews("rate limit", "", "usage limit", each, LIMIT_TOLD_WITHIN_S) for each in failed_at]
    told["every turn that the rate limit ended"] = bool(limits) and all(each.is_told(entries) for each in limits)
    later = [each for each in world.teammates_phone.entries if each.at >= story.revoked_at]
    is_refused = any(each.kind == "tap" and "approver" in each.text for each in later)
    is_asked_again = any(each.kind != "edit" and {"Allow", "Push"}.intersection(each.buttons) for each in later)
    told["the revoked approver's tap is refused, and they get no more prompts"] = is_refused and not is_asked_again
    return told


def _news_of(run: CiRun) -> OwedNews:
    kind = f"{'green' if run.has_passed else 'red'} {'fix' if run.is_of_a_fix else 'build'}"
    return OwedNews(kind, run.branch, RECOVERS if run.has_passed else FAILS, run.at)
