#!/bin/sh
# A plugin can carry no `ask` rule, so this hook has Claude Code ask before Claude runs these channelkit commands.
# They change who gets in, or print tokens or other sessions' calls.

# The input is JSON, so quotes and line breaks between the two words come with backslashes.
if grep -Eq 'channelkit(\.sh)?([ "'\'']|\\[\\nt"])+(access|setup|start|demo|away|open|audit)'; then
    echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask",
      "permissionDecisionReason": "This channelkit command changes who has access, or prints secrets."}}'
fi
