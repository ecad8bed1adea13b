"""Every message from channelkit itself to a person: its reason, its wording, its audience and its pacing.

To add a reason, write a function that calls `owing.owe` in the module for its subject, and call that function where
the thing happens. It needs only the store. `dispatcher.py` does the rest.
"""
