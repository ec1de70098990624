"""Reading local views from start to end, or only their first rows."""

import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from benchmark.bench import Bench
from benchmark.exports import WriteTo, check_view, csv_of, race_cat, race_reading, rivals
from benchmark.inputs.catalogue import MAIN, WIDER
from benchmark.job import Export, Format
from benchmark.race import race
from benchmark.readers import AWK, CAT, CUT, HEAD, PYTHON, WC, seconds_taken
from benchmark.results import Comparison, Section
from benchmark.values import check_text

_ONE_COLUMN = {"lineitem": "l_extendedprice", "trips": "total", "doubles": "x0", "logs": "host"}


def cat(bench: Bench) -> Iterator[Section]:
    yield Section("Cold `cat` of a CSV view", [race_cat(bench, name, job) for name, job in _jobs(bench)])


def shapes(bench: Bench) -> Iterator[Section]:
    yield Section("Cold `cat` of other shapes", [race_cat(bench, name, job) for name, job in _jobs(bench, WIDER)])


def formats(bench: Bench) -> Iterator[Section]:
    for title, text_format in ("TSV", Format.TSV), ("JSON Lines", Format.JSONL):
        rows = [race_cat(bench, name, Export(job.source, text_format)) for name, job in _jobs(bench)]
        yield Section(f"Cold `cat` of a {title} view", rows)
    rows = [race_cat(bench, name, Export(job.source, Format.TSV, _ONE_COLUMN[name])) for name, job in _jobs(bench)]
    yield Section("Cold `cat` of one column's file", rows)
    yield Section("`parquetfs cat` into a pipe", [_race_cat_command(bench, name, job) for name, job in _jobs(bench)])


def head(bench: Bench) -> Iterator[Section]:
    section = Section("Cold `head`, against `LIMIT 10`")
    for name, job in _jobs(bench):
        check_view(bench, job, HEAD)
        section.comparisons.append(race_reading(bench, name, replace(job, limit=10), HEAD))
    yield section


def small_reads(bench: Bench) -> Iterator[Section]:
    sections = {reader: Section(f"Cold `{title}`") for title, reader in [("wc -l", WC), ("awk", AWK), ("cut", CUT)]}
    for name, job in _jobs(bench, MAIN | WIDER):
        check_view(bench, job, *sections)
        for reader, section in sections.items():
            section.comparisons.append(race_reading(bench, name, job, reader))
    yield from sections.values()


def sized(bench: Bench) -> Iterator[Section]:
    copying = Section("Cold `cp`, measuring included, against a peer that writes the file")
    python = Section("Cold read from Python, measuring included")
    for name, job in _jobs(bench):
        copying.comparisons.append(_race_cp(bench, name, job))
        check_view(bench, job, PYTHON)
        python.comparisons.append(race_reading(bench, name, job, PYTHON))
    yield from (copying, python)


def _jobs(bench: Bench, names: Iterable[str] = MAIN) -> Iterator[tuple[str, Export]]:
    return ((name, csv_of(bench, name)) for name in bench.inputs(names))


def _race_cat_command(bench: Bench, name: str, job: Export) -> Comparison:
    def time_ours() -> float:
        with bench.parquetfs.empty_cache() as cache:
            return CAT.time_pipe(partial(bench.parquetfs.cat, job.source, cache))

    with bench.parquetfs.empty_cache() as cache, bench.scratch_path() as output:
        bench.parquetfs.cat(job.source, cache, output)
        check_text(output, job)
    return race(name, time_ours, rivals(bench, job, CAT.time_pipe), bench.runs)


def _race_cp(bench: Bench, name: str, job: Export) -> Comparison:
    def time_peer(write_to: WriteTo) -> float:
        with bench.scratch_path() as copy:
            return seconds_taken(partial(write_to, copy))

    def time_ours(*, check: bool = False) -> float:
        with bench.parquetfs.mount(job.source) as mount, bench.scratch_path() as copy:
            seconds = seconds_taken(lambda: subprocess.run(["cp", mount.point / job.view, copy], check=True))
            if check:
                check_text(copy, job)
            return seconds

    time_ours(check=True)
    return race(name, time_ours, rivals(bench, job, time_peer), bench.runs)
