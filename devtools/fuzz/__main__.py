"""`python -m devtools.fuzz`. It needs atheris, and so Linux or macOS."""

import re
import subprocess
import sys
import tempfile

import click

from devtools.fuzz.targets import TARGETS


@click.command()
@click.argument("names", metavar="[TARGET]...", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--seconds", default=60, show_default=True, help="For each target.")
@click.option("--seed", default=1, show_default=True)
def main(names: tuple[str, ...], seconds: int, seed: int) -> None:
    """Fuzz each parser for a bounded time. A finding is printed with its input."""
    failed = False
    for name in names or TARGETS:
        with tempfile.TemporaryDirectory() as corpus:
            options = f"-max_total_time={seconds}", f"-seed={seed}", "-timeout=5", f"-artifact_prefix={corpus}/"
            command = [sys.executable, "-m", "devtools.fuzz.one", name, corpus, "-max_len=512", *options]
            run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
        if runs := re.search(r"^Done (\d+) runs", run.stdout, re.MULTILINE):
            click.echo(f"ok    {name}: {int(runs[1]):,} inputs")
        else:
            failed = True
            click.echo("\n".join([f"FAIL  {name}", *run.stdout.splitlines()[-20:]]))
    sys.exit(failed)


if __name__ == "__main__":
    main()
