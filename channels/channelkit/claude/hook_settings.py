"""Builds the Claude Code settings that send its hooks to the hub.

Each hook is a call of channelkit's hidden MCP tool `_hook`, so no process has to start for it. `hooks.py` handles the
calls.
"""

import re
from typing import Any

from channelkit.ipc.connector import HOOK_TOOL

QUICK_TIMEOUT_S = 5
FIELDS = {
    "UserPromptSubmit": ("prompt", "permission_mode", "cwd"),
    "PreToolUse": ("tool_name", "tool_input", "tool_use_id", "agent_id", "permission_mode", "cwd"),
    "PermissionRequest": ("tool_name", "tool_input", "agent_id", "permission_suggestions"),
    "PermissionDenied": ("tool_name", "tool_input", "reason"),
    "PostToolUse": ("tool_name", "tool_input", "tool_use_id", "agent_id"),
    "PostToolUseFailure": ("tool_name", "tool_input", "tool_use_id", "agent_id"),
    "PostToolBatch": ("agent_id", "cwd"),
    "Stop": ("last_assistant_message", "background_tasks", "stop_hook_active", "cwd"),
    "StopFailure": ("error", "agent_id"),
    "Elicitation": ("mcp_server_name", "message"),
    "ElicitationResult": (),
    "Notification": ("notification_type", "message"),
}
"""The hooks that the hub uses, and the fields that it needs from each."""


def hook_settings(server: str, prompt_ttl_s: float) -> dict[str, Any]:
    """Returns the `hooks` settings for the MCP server with this name.

    The `PermissionRequest` hook is held open until an approver answers, so its timeout is the lifetime of a prompt.
    """

    def hook(event: str) -> dict[str, Any]:
        # Claude Code replaces each `${name}` with the hook's field of that name.
        fields = {name: f"${{{name}}}" for name in ("transcript_path", *FIELDS[event])}
        if event == "PreToolUse":
            fields["reply_tool"] = f"mcp__{re.sub('[^A-Za-z0-9_-]', '_', server)}__reply"
        timeout_s = max(round(prompt_ttl_s), 1) if event == "PermissionRequest" else QUICK_TIMEOUT_S
        # Claude Code cancels a hook in the same way at its timeout and on Esc. The hub needs the timeout to tell those
        # apart.
        if event == "PermissionRequest":
            fields["timeout_s"] = str(timeout_s)
        return {
            "type": "mcp_tool",
            "server": server,
            "tool": HOOK_TOOL,
            "input": {"event": "${hook_event_name}", **fields},
            "timeout": timeout_s,
        }

    return {"hooks": {event: [{"hooks": [hook(event)]}] for event in FIELDS}}
