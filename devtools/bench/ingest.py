"""Durable, authenticated events a second, with a session attached."""

from statistics import median

from channelkit.testing import free_port
from devtools.bench.instruments import Poster, requests_per_s
from devtools.bench.stage import TOKEN, bare_aiohttp, report, stage

ROUNDS = 5


def measure() -> None:
    with stage() as digested, stage() as one_by_one, bare_aiohttp() as bare_port:
        one_by_one.rig.configure(webhook={"digest": False})
        bun_port = free_port()
        with (
            digested.session("webhook") as first,
            one_by_one.session("webhook") as second,
            digested.bun(bun_port) as bun,
        ):
            for server in (first, second, bun):
                server.discard_output()
            Poster(bun_port), digested.poster(), one_by_one.poster()
            ports = (bare_port, bun_port, digested.port, one_by_one.port)
            rounds = [[requests_per_s(port, TOKEN) for port in ports] for _ in range(ROUNDS)]
    rates = [median(column) for column in zip(*rounds, strict=True)]
    report("Bare aiohttp; Bun receiver", f"{rates[0]:,.0f}/s; {rates[1]:,.0f}/s")
    for column, name in ((2, "Ingest"), (3, "Ingest with `digest = false`")):
        to_bare, to_bun = (median(each[column] / each[baseline] for each in rounds) for baseline in (0, 1))
        figure = f"{rates[column]:,.0f}/s: {to_bare:.2f}× aiohttp, {to_bun:.2f}× Bun"
        report(name, figure, *(("≥ 0.40×", to_bare >= 0.4) if column == 2 else ("", None)))
