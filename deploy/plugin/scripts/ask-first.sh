#!/bin/sh
# A plugin can carry no `ask` rule, so this hook has Claude Code ask before Claude runs these channelkit commands.
# They change who gets in, or print tokens or other sessions' calls.

# The input is JSON, so this stays within the command's string, where quotes and line breaks have backslashes.
within='([^"\\]|\\.)*'
if grep -Eq "\"command\": *\"${within}channelkit${within}([ ']|\\\\[nt\"])(access|setup|start|demo|away|open|audit|uninstall|resume|tasks)"; then
    echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask",
      "permissionDecisionReason": "This channelkit command changes who has access, or prints secrets."}}'
fi
