"""The `curl` lines that `start`, `demo` and `setup` print."""

import shlex

from channelkit_bridges.webhook.settings import WebhookSettings


def curl_lines(settings: WebhookSettings) -> str:
    def curl(sender: str | None, *arguments: str) -> str:
        header = ["-H", f"Authorization: Bearer {settings.senders[sender].token.get_secret_value()}"] if sender else []
        return f"  {shlex.join(['curl', *header, *arguments])}"

    names = list(settings.senders) if settings.auth != "none" else []
    approver = next((name for name in names if name in settings.approvers), None)
    sender = next((name for name in names if name not in settings.approvers), approver)
    lines = [
        "Send an alert, from another terminal:",
        curl(sender, "-d", "build failed on main", f"{settings.url}/"),
        "Watch Claude's answers to it:",
        curl(sender, "-N", f"{settings.url}/events"),
    ]
    if approver:
        lines += [
            "Watch permission prompts, and answer one by its five-letter ID:",
            curl(approver, "-N", f"{settings.url}/events"),
            curl(approver, "-d", "yes abcde", f"{settings.url}/"),
        ]
    if others := [name for name in names if name not in (sender, approver)]:
        lines += [
            "Other senders' tokens:",
            *(f"  {name}  {settings.senders[name].token.get_secret_value()}" for name in others),
        ]
    return "\n".join(lines)
