"""The command line: runs the chosen suites, and prints each section as soon as it is measured."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmark import machine, markdown
from benchmark.bench import Bench
from benchmark.chart import chart
from benchmark.inputs.catalogue import RECIPES, Catalogue
from benchmark.peers.clickhouse_peer import ClickHouse
from benchmark.peers.duckdb_peer import DuckDB
from benchmark.peers.peer import Peer
from benchmark.peers.polars_peer import Polars
from benchmark.product import Parquetfs
from benchmark.results import US, Results, Section
from benchmark.suites import lazy, reading, refresh, s3, scale, write
from benchmark.values import WrongValuesError

TARGET = Path(__file__).parents[2] / "target"


class Suite(NamedTuple):
    measure: Callable[[Bench], Iterator[Section]]
    runs: int


SUITES = {
    "cat": Suite(reading.cat, runs=5),
    "shapes": Suite(reading.shapes, runs=3),
    "formats": Suite(reading.formats, runs=3),
    "head": Suite(reading.head, runs=15),
    "small-reads": Suite(reading.small_reads, runs=3),
    "sized": Suite(reading.sized, runs=3),
    "lazy": Suite(lazy.lazy, runs=5),
    "s3": Suite(s3.s3, runs=3),
    "write": Suite(write.write, runs=3),
    "refresh": Suite(refresh.refresh, runs=9),
    "scale": Suite(scale.scale, runs=1),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Time parquetfs beside DuckDB, Polars and ClickHouse, and check its values.",
        epilog=f"Inputs: {', '.join(RECIPES)}.",
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}, or all (default: cat)")
    add("--binary", type=Path, metavar="PATH", help="time this binary instead of building one")
    add("--data", type=Path, default=TARGET / "bench-data", metavar="DIR", help="where inputs are made and kept")
    add("--inputs", type=lambda names: names.split(","), metavar="A,B", help="only these of the suites' inputs")
    add("--runs", type=int, metavar="N", help="timed runs of each job (default: by suite)")
    add("--no-peers", action="store_true", help="time only parquetfs")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--from-json", type=Path, metavar="FILE", help="report saved results instead of measuring")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the first table of times")
    arguments = parser.parse_args()
    arguments.suites = list(SUITES) if "all" in arguments.suites else arguments.suites or ["cat"]
    for kind, given, known in ("suite", arguments.suites, SUITES), ("input", arguments.inputs or [], RECIPES):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"no {kind} is named {unknown[0]}; choose from {', '.join(known)}")
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def keep_clients_on_loopback() -> None:
    """Hides the developer's cloud settings from every S3 client, and the metadata service too."""
    for name in list(os.environ):
        if name.startswith("AWS_"):
            del os.environ[name]
    for name in "no_proxy", "NO_PROXY":
        os.environ[name] = ",".join(filter(None, [os.environ.get(name), "127.0.0.1"]))
    os.environ |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def measure(arguments: argparse.Namespace, scratch: Path) -> Results:
    parquetfs = Parquetfs(arguments.binary.resolve(), scratch)
    peers: list[Peer] = [] if arguments.no_peers else [DuckDB(), Polars(), ClickHouse()]
    # Set after the peers have set theirs, so that an interrupted run still unmounts and stops its servers.
    for interruption in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(interruption, signal.default_int_handler)

    results = Results(machine.describe(), {US: parquetfs.version()} | {peer.name: peer.version for peer in peers})
    print(markdown.preamble(results), flush=True)
    for name in arguments.suites:
        print(name, file=sys.stderr)
        suite = SUITES[name]
        catalogue = Catalogue(arguments.data.resolve())
        for section in suite.measure(
            Bench(parquetfs, peers, catalogue, arguments.inputs, arguments.runs or suite.runs)
        ):
            if section.comparisons or section.figures:
                results.sections.append(section)
                print(markdown.section_text(section, list(results.versions)), flush=True)
                if arguments.json:
                    results.save(arguments.json)
    if not results.sections:
        sys.exit("bench: the chosen suites use none of the chosen inputs")
    return results


def main() -> None:
    arguments = parse_arguments()
    if arguments.from_json:
        results = Results.load(arguments.from_json)
        sections = (markdown.section_text(section, list(results.versions)) for section in results.sections)
        print(markdown.preamble(results), *sections, sep="\n")
    else:
        keep_clients_on_loopback()
        with tempfile.TemporaryDirectory(prefix="parquetfs-bench-") as scratch:
            results = measure(arguments, Path(scratch))
    if arguments.chart:
        timed = [section for section in results.sections if section.comparisons]
        if not timed:
            sys.exit("bench: these results have no table of times to draw")
        arguments.chart.write_text(chart(timed[0]))


if __name__ == "__main__":
    try:
        main()
    except (WrongValuesError, subprocess.CalledProcessError, TimeoutError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
