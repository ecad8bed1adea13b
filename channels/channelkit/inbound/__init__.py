"""Handles what comes in from a bridge. A message passes the gate, and is then a command, an answer or a new event.

`intake.py` takes messages, and is the place to start reading. `taps.py` takes button presses.
"""
