"""The `channelkit edge` command, which runs a public server that receives webhooks while hubs may be offline.

The edge verifies and reads requests with the webhook bridge's own code, but stores each event in NATS JetStream and not
in a hub's database. Each hub fetches the events from there with the nats bridge. This module imports the rest of the
edge only when the command runs, because that needs the optional nats-py library.
"""

import click


@click.command()
def command() -> None:
    """Receive webhooks on a public server, and keep them in NATS until hubs fetch them.

    It reads [webhook] and [nats] in config.toml, and runs until SIGTERM or Ctrl-C.
    """
    from channelkit_bridges.nats.extra import require_nats

    require_nats()
    from channelkit_bridges.edge.process import main

    main()
