"""Tasks. A task is one unattended conversation with Claude, about one chat or one incident.

`assignment.py` gives each event its task, `states.py` says how a task stands, and `results.py` follows a pushed fix to
its next run. The `workers` package runs tasks, and the `copies` package makes the clones that they work in.
"""
