"""channelkit's public API, which docs/reference/api.md describes.

Each name is imported only when it is first used. That lets the connector, which Claude Code waits for at every launch,
start without loading any dependency.
"""

__version__ = "0.3.0"

TYPE_CHECKING = False  # Importing `typing` would slow the connector's start.
if TYPE_CHECKING:
    from channelkit.api.app import App
    from channelkit.api.app_values import Context, Incoming
    from channelkit.api.backoff import Reconnection
    from channelkit.api.bounded import BoundedDict
    from channelkit.api.bridge import (
        Bridge,
        Downloads,
        Edits,
        HasHistory,
        HasPage,
        IssuesTokens,
        Limits,
        Publishes,
        Rate,
        Reacts,
        Sends,
        Tool,
        Types,
    )
    from channelkit.api.core import Core
    from channelkit.api.errors import (
        BadFormatting,
        ChannelError,
        Misconfigured,
        Rejected,
        Retry,
        Unanswered,
        Unavailable,
    )
    from channelkit.api.guide import Finding, Guide, Question
    from channelkit.api.markdown import BoundedMarkdown
    from channelkit.api.messages import (
        HIDDEN_PROMPT,
        Attachment,
        Author,
        Button,
        Command,
        Conversation,
        Detail,
        Event,
        Message,
        Outcome,
        Outgoing,
        Prompt,
        Receipt,
        Room,
        Span,
        Tap,
        split_chat_id,
    )
    from channelkit.api.needs import Need
    from channelkit.api.network import Unreachable, capped, proxy_for
    from channelkit.api.redaction import explain
    from channelkit.api.reports import Part, Report, severity_rank
    from channelkit.api.search import Search
    from channelkit.api.verdicts import REQUEST_ID_PATTERN, VERDICT_WORD_PATTERN
    from channelkit.cli.hub_client import bridge_status
    from channelkit.cli.scripts import ask, send
    from channelkit.config.registry import load_bridge
    from channelkit.config.tables import Secret, Settings, Table
    from channelkit.hub.standalone import run
    from channelkit.inbound.chat_commands import chat_commands
    from channelkit.masking import shorten

__all__ = [
    "HIDDEN_PROMPT",
    "REQUEST_ID_PATTERN",
    "VERDICT_WORD_PATTERN",
    "App",
    "Attachment",
    "Author",
    "BadFormatting",
    "BoundedDict",
    "BoundedMarkdown",
    "Bridge",
    "Button",
    "ChannelError",
    "Command",
    "Context",
    "Conversation",
    "Core",
    "Detail",
    "Downloads",
    "Edits",
    "Event",
    "Finding",
    "Guide",
    "HasHistory",
    "HasPage",
    "Incoming",
    "IssuesTokens",
    "Limits",
    "Message",
    "Misconfigured",
    "Need",
    "Outcome",
    "Outgoing",
    "Part",
    "Prompt",
    "Publishes",
    "Question",
    "Rate",
    "Reacts",
    "Receipt",
    "Reconnection",
    "Rejected",
    "Report",
    "Retry",
    "Room",
    "Search",
    "Secret",
    "Sends",
    "Settings",
    "Span",
    "Table",
    "Tap",
    "Tool",
    "Types",
    "Unanswered",
    "Unavailable",
    "Unreachable",
    "ask",
    "bridge_status",
    "capped",
    "chat_commands",
    "explain",
    "load_bridge",
    "proxy_for",
    "run",
    "send",
    "severity_rank",
    "shorten",
    "split_chat_id",
]

# These modules are searched in order for a public name, so those that are quickest to import come first.
_MODULES = (
    "api.errors",
    "api.reports",
    "api.messages",
    "api.needs",
    "api.app_values",
    "api.guide",
    "api.network",
    "api.redaction",
    "api.core",
    "api.backoff",
    "api.bounded",
    "api.verdicts",
    "api.search",
    "api.markdown",
    "config.tables",
    "api.bridge",
    "api.app",
    "masking",
    "config.registry",
    "inbound.chat_commands",
    "cli.hub_client",
    "cli.scripts",
    "hub.standalone",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in __all__:
            for module in _MODULES:
                found = getattr(import_module(f"channelkit.{module}"), name, None)
                if found:
                    return found
        raise AttributeError(f"module 'channelkit' has no attribute {name!r}")
