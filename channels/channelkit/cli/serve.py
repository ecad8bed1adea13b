"""The help text and the usage errors of `channelkit serve`.

The command itself is `ipc/connector.py`. `__main__.py` runs that directly, without click, whenever the arguments are
well formed.
"""

import click


@click.command()
@click.argument("bridges", nargs=-1, metavar="[BRIDGE]...")
@click.option("--name", metavar="SESSION", help="The session's name. The default is its folder's.")
@click.option("--server", metavar="NAME", help="The name under which this server is registered with Claude Code.")
@click.option("--listen", is_flag=True, help="Push events even if Claude Code seems to run without the channel.")
def command(bridges: tuple[str, ...], name: str | None, server: str | None, listen: bool) -> None:
    """The stdio server that Claude Code runs.

    With no BRIDGE it serves every configured one, or `webhook fakechat` when there are none.
    """
    raise click.UsageError("--name and --server cannot be empty, and `--` is not accepted")
