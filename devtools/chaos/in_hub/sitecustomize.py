"""On the PYTHONPATH of all that the run starts. It changes only the hub, in ways that cannot be made from outside."""

import os
import sys

if "channelkit.hub.launch" in sys.orig_argv:
    import stepped_clock

    stepped_clock.install(os.environ["CHAOS_CLOCK"])
    if os.environ.get("CHAOS_SABOTAGE"):
        import sabotage

        sabotage.install()
