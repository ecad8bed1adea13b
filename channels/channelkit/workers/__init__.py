"""Workers, which are the processes that run tasks.

A worker runs Claude Code through the Agent SDK, and joins the hub as one more session. `pool.py` starts and stops
workers, and is the place to start reading. `agent.py` is the program that each one runs. `changes.py` turns a task's
edits into a review, and `pushing.py` pushes what an approver has allowed.
"""
