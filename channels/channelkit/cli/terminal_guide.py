"""The object through which a bridge talks to the user during `channelkit setup`.

It implements the protocol `Guide` in `api/guide.py`, which documents its public methods. Every question can also be
answered by a flag, so that setup works with no terminal.
"""

import contextlib
import os
import secrets
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import click

from channelkit.access import pairing
from channelkit.api.bridge import Bridge
from channelkit.api.errors import Misconfigured
from channelkit.api.guide import Question
from channelkit.api.messages import Command
from channelkit.api.redaction import explain, keep_secret
from channelkit.cli.access_lists import BridgeAccess
from channelkit.cli.checkup import apps, official_plugins
from channelkit.cli.hub_client import HubClient
from channelkit.cli.terminal import inert, say
from channelkit.config import env_file, registry
from channelkit.config.config_file import Config, ConfigFile, merge
from channelkit.inbound.chat_commands import chat_commands

PAIRING_QUESTIONS = (
    Question("owner", "The owner's ID, instead of pairing. They may chat and approve."),
    Question("approve-existing", "Make everyone already in access.json an approver.", "yes_no"),
    Question("pair", "Wait for the owner to send a one-time code.", "yes_no"),
)
PAIRING_TIMEOUT_S = 600
T = TypeVar("T")


class TerminalGuide:
    """Guides the set-up of one bridge. `flags` has the value of each question's flag, or None if it was not given.

    With `takes_defaults`, or with no terminal, it asks only the questions that have no default.
    """

    def __init__(
        self,
        bridge: Bridge,
        config_file: ConfigFile,
        questions: Mapping[str, Question],
        flags: Mapping[str, object],
        *,
        takes_defaults: bool = False,
    ) -> None:
        self._bridge = bridge
        self._config_file = config_file
        self._questions = questions
        self._flags = flags
        self._interactive = sys.stdin.isatty()
        self._takes_defaults = takes_defaults or not self._interactive
        self._warned = False
        registry.write_first_settings(bridge, config_file, os.environ)

    def say(self, text: str) -> None:
        say(text)

    def show_qr(self, link: str) -> None:
        import segno

        segno.make(link, micro=False).terminal(compact=True, border=2)
        say(link)

    def given(self, name: str) -> str | None:
        return None if self._flags.get(name) is None else self._noted(name, str(self._flags[name]))

    def ask(self, name: str, default: str | None = None) -> str:
        given = self.given(name)
        if given is not None:
            return given
        question = self._questions[name]
        if self._takes_defaults and default is not None:
            return default
        secret = question.kind == "secret"
        try:
            typed = click.prompt(
                question.text.rstrip(".:"), default, hide_input=secret and self._interactive, show_default=not secret
            )
        except click.Abort:
            if self._interactive:
                raise
            raise click.UsageError(
                f"there is no terminal to ask at; pass --{name} to `channelkit setup {self._bridge.name}`"
            ) from None
        return self._noted(name, typed)

    def confirm(self, name: str, default: bool = False) -> bool:
        return self._confirm(name, self._questions[name].text, default)

    async def sign_in(
        self,
        attempt: Callable[[Mapping[str, str]], Awaitable[T]],
        help_text: str,
        tidy: Callable[[str], str] = str.strip,
    ) -> T:
        env = self._bridge.env
        names = {each.variable: name for name, each in self._questions.items() if each.variable}
        given = {variable: self.given(name) for variable, name in names.items()}
        fresh = {variable: tidy(value) for variable, value in given.items() if value is not None}
        missing = [variable for variable in names if variable not in fresh and not env.get(variable)]
        if not fresh and not missing:
            try:
                return await attempt(env)
            except Misconfigured as refusal:
                say(f"What is saved no longer works: {explain(refusal)}\n")
                missing = list(names)
        if missing:
            say(help_text)
        fresh |= {variable: tidy(self.ask(names[variable])) for variable in missing}
        try:
            signed_in = await attempt({**env, **fresh})
        except Misconfigured as refusal:
            raise Misconfigured(f"nothing was saved: {refusal}") from None
        for variable, value in fresh.items():
            self.save_variable(variable, value)
        return signed_in

    def save_variable(self, name: str, value: str) -> None:
        env_file.save_variable(self._bridge.name, os.environ, name, value)
        registry.bind(self._bridge, self._config_file, os.environ)
        if self._bridge.env[name] != value:
            say(f"Warning: {name} is also set in this shell's environment, which wins over the saved value. Unset it.")

    def save_settings(self, values: Mapping[str, object]) -> None:
        def checked(config: Config) -> Mapping[str, object]:
            table = config.table(self._bridge.name)
            merge(table, values)
            registry.read_settings(self._bridge, table, self._bridge.env)
            return values

        self._config_file.update(self._bridge.name, checked)
        registry.bind(self._bridge, self._config_file, os.environ)

    def commands(self) -> list[Command]:
        of_apps = (each.command for each in apps.examine(self._config_file)[0].commands.values())
        return [*chat_commands(), *filter(None, of_apps)]

    def admit(self, sender: str) -> None:
        access = BridgeAccess(self._bridge, self._config_file)
        access.allow(access.one_id(sender))

    async def pair_owner(self, link: Callable[[str], str] | None = None) -> None:
        access = BridgeAccess(self._bridge, self._config_file)
        file = access.file
        known = file.current().allow_from
        if file.problem:
            raise Misconfigured(file.problem)
        self.save_settings({})
        self.warn_of_other_readers()
        owner = self.given("owner")
        if owner:
            self._make_owner(access, access.one_id(owner))
        for sender in known:
            question = f"{sender} may already chat. Let them approve tool calls, and so run commands on this machine?"
            if sender not in access.approvers() and self._confirm("approve-existing", question, False):
                self._make_owner(access, sender)
        if access.approvers():
            wanted = not owner and self._confirm(
                "pair", f"Approvers: {', '.join(access.approvers())}. Pair another?", False
            )
        else:
            wanted = self._flags.get("pair") is not False
        if wanted:
            self._pair(access, link)
        elif not access.approvers():
            say(f"Nobody can approve yet. To name someone: channelkit access {self._bridge.name} approver add ID")

    def warn_of_other_readers(self) -> None:
        """Warns the user, once, of anything that they should know if they have used the official plugin for this
        bridge.
        """
        if self._warned:
            return
        self._warned = True
        for finding in official_plugins.differences(self._bridge, os.environ):
            say(f"Warning: {finding.text}. {finding.remedy}")

    def _pair(self, access: BridgeAccess, link: Callable[[str], str] | None) -> None:
        """Shows a one-time code, waits for someone to send it to the bot, and makes that person an approver."""
        name = self._bridge.name
        code = secrets.token_hex(8)
        with HubClient.started() as client:
            client.ask("expect", bridge=name, code=code)
            bridge = client.ask("start", bridge=name)
            if bridge["state"] == "failed":
                raise Misconfigured(bridge["detail"])
            if link:
                say("\nScan this with your phone, or open the link:")
                self.show_qr(link(code))
            say(f"{'Or send' if link else 'Send'} this code to the bot in a direct message: {code}")
            say("Whoever sends it may approve tool calls, so keep it to yourself. Waiting…")
            owner = client.ask("paired", bridge=name, timeout_s=PAIRING_TIMEOUT_S)
        self._make_owner(access, owner["sender"], owner["name"])
        with contextlib.suppress(OSError):
            pairing.announce(access.file, owner["sender"], owner["chat"])

    def _make_owner(self, access: BridgeAccess, sender: str, name: str = "") -> None:
        access.allow(sender)
        access.set_approver(sender, True)
        who = f"{name} ({sender})" if name else sender
        access.done(f"{who} may now chat, and approve tool calls.")
        if access.file.current().dm_policy == "disabled":
            say(
                f"The policy is `disabled`, which admits nobody. "
                f"Change it: channelkit access {self._bridge.name} policy allowlist"
            )

    def _confirm(self, name: str, question: str, default: bool) -> bool:
        flag = self._flags.get(name)
        if flag is not None:
            return bool(flag)
        return default if self._takes_defaults else click.confirm(inert(question), default)

    def _noted(self, name: str, answer: str) -> str:
        """Returns an answer without the spaces around it. A secret one is registered, so that no error can show it."""
        if self._questions[name].kind == "secret":
            keep_secret(answer.strip())
        return answer.strip()
