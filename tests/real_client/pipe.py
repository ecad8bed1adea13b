"""`python pipe.py RECORD SWITCH COMMAND...`: stands between the client and our server, and records each line.

Without an account the client keeps its channel off, so it never sends `permission_request`. While the file SWITCH
exists, this adds one for each dialog, which it knows of from the `PermissionRequest` hook. The client is unchanged,
and still ignores pushes and verdicts.
"""

import json
import os
import random
import sys
import threading


def permission_request(hook):
    tool_input = json.loads(hook["tool_input"])
    params = {
        "request_id": "".join(random.choices("abcdefghijkmnopqrstuvwxyz", k=5)),
        "tool_name": hook["tool_name"],
        "description": tool_input.get("description", ""),
        "input_preview": hook["tool_input"],
    }
    return {"jsonrpc": "2.0", "method": "notifications/claude/channel/permission_request", "params": params}


def become_the_servers_child(command):
    """The server takes over this process, so that it is the client's own child. Returns its stdin and stdout."""
    (stdin, to_server), (from_server, stdout) = os.pipe(), os.pipe()
    if os.fork():
        os.dup2(stdin, 0)
        os.dup2(stdout, 1)
        os.execv(command[0], command)
    os.close(stdin)
    os.close(stdout)
    return os.fdopen(to_server, "wb"), os.fdopen(from_server, "rb")


def main(record_path, switch, *command):
    to_server, from_server = become_the_servers_child(command)
    record = os.open(record_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    not_yet_shown = {}

    def pass_on(line, sender, destination):
        os.write(record, json.dumps({"from": sender, **(message := json.loads(line))}).encode() + b"\n")
        destination.write(line)
        destination.flush()
        return message

    def dialog_opens(hook):
        pass_on(json.dumps(permission_request(hook)).encode() + b"\n", "pipe", to_server)

    def pass_on_answers():
        for line in from_server:
            if hook := not_yet_shown.pop(pass_on(line, "server", sys.stdout.buffer).get("id"), None):
                dialog_opens(hook)

    threading.Thread(target=pass_on_answers, daemon=True).start()
    for line in sys.stdin.buffer:
        message = json.loads(line)
        hook = message.get("params", {}).get("arguments", {})
        asks = hook.get("event") == "PermissionRequest" and os.path.exists(switch)
        if asks and hook.get("agent_id"):  # A subagent's dialog opens only when the hook has returned.
            not_yet_shown[message["id"]] = hook
        pass_on(line, "client", to_server)
        if asks and not hook.get("agent_id"):
            dialog_opens(hook)


if __name__ == "__main__":
    main(*sys.argv[1:])
