"""Sends messages to platforms. It formats and splits them, checks their files, and queues them in a durable outbox.

`outbox.py` queues a message, and `sender.py` hands it to its bridge.
"""
