"""Whether time and memory grow faster than the job, between a tenth of it and the whole."""

from collections.abc import Iterator
from statistics import median

from benchmark.bench import Bench
from benchmark.exports import check_view, csv_of
from benchmark.readers import CAT
from benchmark.results import Figure, Section

_TENTH_OF = {"lineitem-x10": "lineitem", "partitions-10000": "partitions-1000", "columns-10000": "columns-1000"}


def scale(bench: Bench) -> Iterator[Section]:
    for name in bench.inputs(_TENTH_OF):
        figures = []
        for tenth, whole in zip(_costs(bench, _TENTH_OF[name]), _costs(bench, name), strict=True):
            growth = median(whole.samples) / median(tenth.samples)
            figures += [tenth, whole, Figure("Growth", [growth], "times", "at most 11")]
        yield Section(f"Scale: cold `cat` of {name}, and of a tenth", figures=figures)


def _costs(bench: Bench, name: str) -> tuple[Figure, Figure]:
    job = csv_of(bench, name)
    check_view(bench, job)
    seconds, memory = Figure(f"Time, {name}", [], "s"), Figure(f"Peak resident memory, {name}", [], "MiB")
    for _ in range(bench.runs):
        with bench.parquetfs.mount(job.source) as mount:
            seconds.samples.append(CAT.time_file(mount.point / job.view))
            memory.samples.append(mount.peak_resident_mib())
    return seconds, memory
