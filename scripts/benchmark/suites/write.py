"""CSV to snappy Parquet: the time that it takes, and the size of the file."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmark.bench import Bench
from benchmark.exports import csv_of
from benchmark.inputs.catalogue import MAIN
from benchmark.race import Rival, race
from benchmark.readers import seconds_taken
from benchmark.results import US, Comparison, Figure, Section
from benchmark.values import check_parquet

Convert = Callable[[Path, Path], None]


def write(bench: Bench) -> Iterator[Section]:
    section = Section("CSV to snappy Parquet")
    for name in bench.inputs(MAIN):
        row, sizes = _race_writing(bench, name)
        section.comparisons.append(row)
        section.figures += [Figure(f"{name}: {writer}'s file", [sizes[writer] / 1e6], "MB") for writer in row.seconds]
        if row.fastest_peer:
            share = 100 * sizes[US] / sizes[row.fastest_peer]
            section.figures.append(Figure(f"{name}: ours against the fastest peer's", [share], "%", "at most 110"))
    yield section


def _race_writing(bench: Bench, name: str) -> tuple[Comparison, dict[str, int]]:
    csv, job = bench.catalogue.csv(name), csv_of(bench, name)
    sizes = {}

    def time(writer: str, convert: Convert) -> float:
        with bench.scratch_path("output.parquet") as output:
            seconds = seconds_taken(partial(convert, csv, output))
            sizes[writer] = output.stat().st_size
            return seconds

    def check(convert: Convert, *, every_column: bool) -> None:
        with bench.scratch_path("output.parquet") as output:
            convert(csv, output)
            check_parquet(output, job, every_column=every_column)

    def warm_up(convert: Convert) -> None:
        with bench.scratch_path("output.parquet") as output:
            convert(bench.catalogue.csv("tiny"), output)

    check(bench.parquetfs.write, every_column=True)
    rivals = [
        Rival(
            peer.name,
            time=partial(time, peer.name, peer.convert),
            check=partial(check, peer.convert, every_column=False),
            warm_up=partial(warm_up, peer.convert),
        )
        for peer in bench.peers
    ]
    return race(name, partial(time, US, bench.parquetfs.write), rivals, bench.runs), sizes
