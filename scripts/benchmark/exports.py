"""Races on turning Parquet into text: the parts that most suites share."""

import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmark.bench import Bench
from benchmark.job import Export, Format
from benchmark.peers.peer import Peer
from benchmark.peers.polars_peer import scan
from benchmark.race import Rival, race
from benchmark.readers import CAT, Reader
from benchmark.results import Comparison
from benchmark.values import WrongValuesError, check_text

_WARM_UP_ROWS = 20_000

WriteTo = Callable[[Path], None]


def csv_of(bench: Bench, name: str) -> Export:
    source = bench.catalogue.source(name)
    nested = tuple(column for column, kind in scan(source).collect_schema().items() if kind.is_nested())
    return Export(source, Format.CSV, json_columns=nested)


def time_cold_read(bench: Bench, job: Export, reader: Reader) -> float:
    with bench.parquetfs.mount(job.source) as mount:
        return reader.time_file(mount.point / job.view)


def check_view(bench: Bench, job: Export, *readers: Reader) -> None:
    """Checks the view's values, and that each reader gets from a cold view what it gets from a plain copy."""
    with bench.scratch_path() as copy:
        with bench.parquetfs.mount(job.source) as mount, copy.open("wb") as output:
            subprocess.run([*CAT.command, mount.point / job.view], stdout=output, check=True)
        check_text(copy, job)
        for reader in readers:
            with bench.parquetfs.mount(job.source) as mount:
                if reader.output(mount.point / job.view) != reader.output(copy):
                    raise WrongValuesError(f"{reader.command[0]} gets other text from the view than from a copy")


def rivals(bench: Bench, job: Export, time_writing: Callable[[WriteTo], float]) -> list[Rival]:
    def check(peer: Peer, job: Export) -> None:
        with bench.scratch_path() as output:
            peer.export(job, output)
            check_text(output, job, every_column=False)

    def warm_up(peer: Peer) -> None:
        first_rows = replace(job, limit=job.limit or _WARM_UP_ROWS)
        if job.source.is_ordered:
            check(peer, first_rows)
        else:
            CAT.time_pipe(partial(peer.export, first_rows))

    return [
        Rival(
            peer.name,
            time=partial(time_writing, partial(peer.export, job)),
            check=partial(check, peer, job),
            warm_up=partial(warm_up, peer),
        )
        for peer in bench.peers
    ]


def race_reading(bench: Bench, name: str, job: Export, reader: Reader) -> Comparison:
    """The reader on a cold view, against each peer piped into the same reader."""
    return race(name, partial(time_cold_read, bench, job, reader), rivals(bench, job, reader.time_pipe), bench.runs)


def race_cat(bench: Bench, name: str, job: Export) -> Comparison:
    check_view(bench, job)
    return race_reading(bench, name, job, CAT)
