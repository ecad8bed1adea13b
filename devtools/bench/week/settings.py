"""Configures each version for the week, as its own documentation advises."""

import os

from devtools.bench.week.bugs import CHECK
from devtools.bench.week.times import HOUR_S
from devtools.bench.week.world import IS_THE_RELEASE, OWNER, TEAMMATE, World
from tests.support.speech import ESPEAK, MODEL

HAS_VOICE = bool(ESPEAK) and MODEL.is_dir()


def configure(world: World, only: str) -> None:
    """`only` is that setting of both routes. With `failures`, Claude gets no green run and no recovery."""
    rig = world.rig
    rig.env["PATH"] += f":{os.defpath}"
    env_file = world.projects.parent / "worker.env"
    env_file.write_text("ANTHROPIC_API_KEY=no-model-is-ever-asked\n")
    project = {"path": str(world.projects / "api"), "env_file": str(env_file)}
    routes = {"ci": {"only": only}, "alerts": {"only": only}}
    if IS_THE_RELEASE:
        # By default, a prompt at night would be denied after 15 minutes. This keeps it open until the morning.
        project["idle_s"] = 12 * HOUR_S
    else:
        project |= {"mode": "fix", "check": CHECK}
        routes["alerts"]["escalate_to"] = [f"telegram:{TEAMMATE}"]
        rig.configure(schedules={"morning": {"cron": "0 7 * * 1-5", "reply_to": f"telegram:{OWNER}", "summary": True}})
    rig.configure(hub={"projects": {"api": project}}, webhook={"routes": routes})
    if HAS_VOICE:
        rig.configure(hub={"voice": {"model": str(MODEL), "language": "en"}})
