"""Whether a small question about a large file costs little."""

import os
import random
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmark.bench import Bench
from benchmark.exports import check_view, csv_of, time_cold_read
from benchmark.job import Export
from benchmark.readers import CAT, HEAD, TAIL, Reader
from benchmark.results import Figure, Section

_RANDOM_READS = 20
_READ_AHEAD_SETTLES_SECONDS = 0.1


def lazy(bench: Bench) -> Iterator[Section]:
    for name in bench.inputs(["lineitem"]):
        job = csv_of(bench, name)
        check_view(bench, job, HEAD, TAIL)
        yield Section(f"Laziness, on {name}", figures=[*_reads(bench, job), *_listing(bench, job), _memory(bench, job)])


def _reads(bench: Bench, job: Export) -> Iterator[Figure]:
    runs = range(bench.runs)
    cold = [time_cold_read(bench, job, CAT) for _ in runs]
    yield Figure("Cold `cat`", cold, "s")

    def against_cold(what: str, seconds: list[float], target: str) -> Iterator[Figure]:
        yield Figure(what, seconds, "s")
        yield Figure(f"{what}: cold `cat` takes", [median(cold) / median(seconds)], "times as long", target)

    yield from against_cold("Cold `head`", [time_cold_read(bench, job, HEAD) for _ in runs], "over 20")
    with bench.parquetfs.empty_cache() as cache:
        with bench.parquetfs.mount(job.source, cache=cache) as mount:
            # The first read measures the view, and the second fills the kernel's cache.
            again = [CAT.time_file(mount.point / job.view) for _ in range(2 + bench.runs)][2:]
        yield from against_cold("`cat` from the kernel's cache", again, "at least 5")
        yield from against_cold("`tail` after a remount", [_time_tail(bench, job, cache) for _ in runs], "over 20")
        yield Figure("A random 4 KiB read renders", list(_random_reads(bench, job, cache)), "segments", "about 1")


def _time_tail(bench: Bench, job: Export, cache: Path) -> float:
    with bench.parquetfs.mount(job.source, cache=cache) as mount:
        return TAIL.time_file(mount.point / job.view)


def _random_reads(bench: Bench, job: Export, cache: Path) -> Iterator[float]:
    """Each read has a mount of its own, so that it finds nothing left by an earlier one."""
    offsets = random.Random(0)
    for _ in range(_RANDOM_READS):
        with bench.parquetfs.mount(job.source, cache=cache) as mount, (mount.point / job.view).open("rb") as view:
            size = os.fstat(view.fileno()).st_size
            before = mount.counter("segments_rendered")
            os.pread(view.fileno(), 4096, offsets.randrange(size - 4096))
            time.sleep(_READ_AHEAD_SETTLES_SECONDS)
            yield mount.counter("segments_rendered") - before


def _listing(bench: Bench, job: Export) -> Iterator[Figure]:
    with bench.parquetfs.mount(job.source) as mount:
        # `tables` is a symlink, which `ls -R` enters only when it is named.
        seconds = Reader(("ls", "-lR", f"{mount.point}/tables/")).time_file(mount.point)
        yield Figure("Cold `ls -lR`", [seconds], "s", "about 0.1 at most")
        yield Figure("Cold `ls -lR` decodes", [mount.counter("pages_decoded")], "pages")


def _memory(bench: Bench, job: Export) -> Figure:
    with bench.parquetfs.mount(job.source, "--memory", "256M") as mount:
        CAT.time_file(mount.point / job.view)
        return Figure("Peak resident memory with `--memory 256M`", [mount.peak_resident_mib()], "MiB", "under 320")
