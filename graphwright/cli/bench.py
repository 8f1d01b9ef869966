"""``graphwright bench``."""

from __future__ import annotations

import json
import math
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from graphwright.cli.options import quantize_option, source_options, threads_option
from graphwright.cli.terminal import FAILED, progress, say
from graphwright.runtime.frameworks import PEERS

if TYPE_CHECKING:
    from graphwright.api.benchmarking import Timings
    from graphwright.runtime.engines.native.profiling import NodeTime

_SHOWN_NODES = 20


@click.command(short_help="Time a model on the native engine, beside others.")
@click.option(
    "--against",
    multiple=True,
    type=click.Choice(list(PEERS)),
    help="Time this engine too. Repeatable.",
)
@click.option("--profile", is_flag=True, help="Give the time by operator and by node.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@threads_option
@quantize_option
@source_options
def bench(source: str, as_json: bool, **options: Any) -> None:
    """Time SOURCE on the given data, or on drawn inputs."""
    with progress() as show:
        from graphwright.api import benchmarking

        timings = benchmarking.bench(source, progress=show, bar=show.bar, **options)
    for note in timings.notes:
        say(note, err=True)
    if as_json:
        say(json.dumps(_record(timings), indent=2))
    else:
        say("\n".join(_table(timings) + _profile(timings.nodes or [])))
    for failure in timings.failures.values():
        say(f"error: {failure}", err=True)
    if timings.failures:
        click.get_current_context().exit(FAILED)


def _record(timings: Timings) -> dict[str, Any]:
    against: dict[str, Any] = {name: {"error": text} for name, text in timings.failures.items()}
    for name, peer in timings.peers.items():
        against[name] = {
            "seconds": peer.seconds,
            "ratio": timings.seconds / peer.seconds,
            "difference": peer.difference if math.isfinite(peer.difference) else None,
        }
    record = {"threads": timings.threads, "seconds": timings.seconds, "against": against}
    if timings.nodes is not None:
        record["profile"] = [vars(node) for node in timings.nodes]
    return record


def _table(timings: Timings) -> list[str]:
    threads = "1 thread" if timings.threads == 1 else f"{timings.threads} threads"
    more = "  ours / theirs  difference" if timings.peers else ""
    lines = [f"{threads:<12} {'median ms':>10}{more}"]
    lines.append(f"{'graphwright':<12} {timings.seconds * 1e3:>10.3f}")
    for name, peer in timings.peers.items():
        gap = f"{peer.difference:.1e}" if math.isfinite(peer.difference) else "unlike"
        ratio = timings.seconds / peer.seconds
        lines.append(f"{name:<12} {peer.seconds * 1e3:>10.3f} {ratio:>14.2f} {gap:>11}")
    return lines


def _profile(nodes: list[NodeTime]) -> list[str]:
    total = sum(node.seconds for node in nodes)
    if not total:
        return []

    def row(seconds: float, what: str) -> str:
        return f"{seconds * 1e3:>10.3f} {seconds / total:>6.1%}  {what}"

    counts = Counter(node.op for node in nodes)
    sums = {op: sum(node.seconds for node in nodes if node.op == op) for op in counts}
    slowest = sorted(nodes, key=lambda node: -node.seconds)
    lines = ["", "   mean ms  share  operator"]
    lines += [row(sums[op], f"{op} ({counts[op]})") for op in sorted(sums, key=lambda k: -sums[k])]
    lines += ["", "   mean ms  share  node"]
    lines += [row(node.seconds, node.label) for node in slowest[:_SHOWN_NODES]]
    if rest := slowest[_SHOWN_NODES:]:
        lines.append(row(sum(node.seconds for node in rest), f"{len(rest)} more, listed by --json"))
    return lines
