"""Turns voice notes into text, with a speech model that runs on this machine."""
