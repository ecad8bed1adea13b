"""On the PYTHONPATH of all that the run starts. It changes only the hub, in ways that cannot be made from outside."""

import os
import sys

if "channelkit.hub.launch" in sys.orig_argv:
    import stepped_clock

    stepped_clock.install(os.environ["CHAOS_CLOCK"])
    if os.environ.get("CHAOS_SABOTAGE"):
        import sabotage

        sabotage.install()

if "CHAOS_WORKER" in os.environ:
    import for_tasks

    for_tasks.install(os.environ["CHAOS_WORKER"])
