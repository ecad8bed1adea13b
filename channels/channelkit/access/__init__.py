"""Decides who may send messages and who may approve prompts. `gate.py` has the rules."""
