"""Asks approvers for decisions, and carries their answers back to Claude Code.

A prompt is a request for a person's decision, and a card is how a chat shows it. A prompt stays open until an approver
answers it, someone answers at the terminal, or it expires. `relay.py` handles permission requests, and is the place to
start reading.
"""
