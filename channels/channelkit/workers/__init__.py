"""Workers, which run Claude unattended in a project that has no terminal open.

A worker is a process that runs Claude Code through the Agent SDK, and joins the hub as one more session. `pool.py`
starts and stops workers, and is the place to start reading. `agent.py` is the program that each one runs.
"""
