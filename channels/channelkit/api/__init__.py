"""The classes and functions that bridges are written against. `channelkit/__init__.py` exports them."""
