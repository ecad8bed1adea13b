"""`doctor`'s checks of Claude Code: that channelkit is registered, that nothing turns channels off, and that hooks
work.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from channelkit.api.guide import Finding
from channelkit.claude.client import DEVELOPMENT_FLAG, STOP_FLAG_FETCHING, switches_in
from channelkit.cli import local_state, registrations

SessionReports = Sequence[Mapping[str, Any]]
"""The sessions in the hub's status."""


def _has_plugin(env: Mapping[str, str]) -> bool:
    return any(registrations.our_plugins(env).values())


def registration(env: Mapping[str, str], sessions: SessionReports, *, has_projects: bool) -> Iterator[Finding]:
    """Checks that a channelkit server is registered for this folder, and that Claude Code can start it."""
    ours = {name: entry for name, entry in registrations.servers(env).items() if registrations.is_ours(entry)}
    for name, entry in ours.items():
        program = str(entry.get("command"))
        why_not = registrations.why_not_started(env, name)
        if why_not:
            remedy = "Run `claude` in this folder, and enable it in its dialog or with /mcp. Or use `channelkit start`"
            yield Finding("warning" if sessions else "problem", f"the server {name} {why_not}", remedy)
        elif "$" in program or shutil.which(program, path=env.get("PATH")):
            yield Finding("ok", f"registered as {name}; launch with {DEVELOPMENT_FLAG} server:{name}")
        else:
            yield Finding(
                "problem",
                f"the server {name} runs {program}, which cannot be found",
                "`channelkit setup` registers it afresh",
            )
    if _has_plugin(env):
        yield Finding("ok", "the channelkit plugin is enabled")
    elif not ours and has_projects:
        yield Finding("ok", "no channelkit server is registered for this folder, and tasks need none")
    elif not ours and not sessions and not local_state.standalone_folders():
        yield Finding(
            "problem", "no channelkit server is registered for this folder", "Run `channelkit setup` in your project"
        )


def switches(env: Mapping[str, str], sessions: SessionReports) -> Iterator[Finding]:
    """Checks for the environment variables and the managed setting that keep channels off."""
    proven = any(session["channel_on"] for session in sessions)
    # These map each variable that is set to the words for where it is set.
    here = dict.fromkeys(switches_in({**env, **registrations.merged(env, "env")}), "")
    in_sessions = {name: f" in the session {each['name']}" for each in sessions for name in each["switches"]}
    places = here | in_sessions
    for name, (effect, remedy) in switches_in(dict.fromkeys(places, "1")).items():
        is_harmless = (proven and name in STOP_FLAG_FETCHING) or (sessions and name not in in_sessions)
        yield Finding("warning" if is_harmless else "problem", f"{name} is set{places[name]}, {effect}", remedy)
    if registrations.settings(env)[-1].get("channelsEnabled") is False:
        yield Finding(
            "problem", "your organisation has switched channels off", "Ask an administrator to set channelsEnabled"
        )


def sessions_and_hooks(env: Mapping[str, str], sessions: SessionReports, *, has_projects: bool) -> Iterator[Finding]:
    """Checks that each open session gets its events, and that the hooks are set up. Tasks need no session."""
    listening = any(session["state"] == "listening" for session in sessions)
    for session in sessions:
        name = f"the session {session['name']}"
        if session["state"] == "not_enabled":
            remedy = "Restart it with `channelkit start`. If the channel is in fact on, add --listen to `serve`"
            yield Finding("warning" if listening else "problem", f"{name} gets no events: {session['detail']}", remedy)
        elif session["state"] == "unresponsive":
            remedy = "Confirm the dialog at launch. On a Team or Enterprise plan, channelsEnabled must be set"
            yield Finding("problem", f"{name} was sent events and shows no sign of them", remedy)
        elif session["detail"]:
            yield Finding("warning", f"{name}: {session['detail']}", "See `channelkit status`")
        else:
            yield Finding("ok", f"{name} is listening" + ("" if session["channel_on"] else "; --probe tests it"))
    if not sessions and not has_projects:
        yield Finding("warning", "no session is connected", "Run `channelkit start`. Events are kept until then")
    settings = registrations.settings(env)
    if any(each.get("disableAllHooks") for each in settings):
        yield Finding(
            "warning",
            "disableAllHooks is set, so questions and /stop do not work from chat",
            "Remove it from Claude Code's settings",
        )
    elif registrations.has_our_hooks(env) or _has_plugin(env) or any(session["hooks"] for session in sessions):
        yield Finding("ok", "hooks are set")
    elif sessions:
        yield Finding(
            "warning",
            "no hook has fired yet; without hooks, questions and /stop do not work from chat",
            "Run `channelkit setup` in the project, and start Claude Code again",
        )
