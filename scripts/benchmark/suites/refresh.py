"""How soon a new local file joins its table, and what waiting for one costs."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from benchmark.bench import Bench
from benchmark.job import Export, Layout, Source
from benchmark.product import Mount
from benchmark.readers import CAT, seconds_taken
from benchmark.results import Figure, Section
from benchmark.values import check_text

_POLL_SECONDS = 0.002
_GIVE_UP_SECONDS = 30
_SECONDS_BETWEEN_FILES = 0.5
_IDLE_SECONDS = 15


def refresh(bench: Bench) -> Iterator[Section]:
    for name in bench.inputs(["small-files"]):
        files = sorted(Path(bench.catalogue.source(name).location).iterdir())
        yield Section("Refresh", figures=[*_grow_table(bench, files[:10]), *_grow_table(bench, files)])


def _grow_table(bench: Bench, files: list[Path]) -> Iterator[Figure]:
    with bench.scratch_path("table") as table, bench.scratch_path("new.parquet") as staged:
        table.mkdir()
        for file in files:
            shutil.copy(file, table)
        job = Export(Source(str(table), Layout.FLAT))
        with bench.parquetfs.mount(job.source) as mount:
            view = mount.point / job.view
            CAT.time_file(view)
            delays = []
            for number in range(bench.runs):
                time.sleep(_SECONDS_BETWEEN_FILES)
                shutil.copy(files[number % len(files)], staged)
                delays.append(_time_until_visible(staged, table / f"recent-{number:06}.parquet", view))
            yield Figure(f"A new file shows in a table of {len(files):,}", delays, "s", "under 1")
            yield Figure(f"Idle, with a table of {len(files):,}", [_idle_percent(mount)], "% of a core", "under 1")
            with bench.scratch_path() as copy:
                check_text(Path(shutil.copyfile(view, copy)), job)


def _time_until_visible(staged: Path, destination: Path, view: Path) -> float:
    old_size = view.stat().st_size
    deadline = time.monotonic() + _GIVE_UP_SECONDS

    def publish_and_wait() -> None:
        staged.rename(destination)
        while view.stat().st_size <= old_size:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{destination.name} was not in the table after {_GIVE_UP_SECONDS} s")
            time.sleep(_POLL_SECONDS)

    return seconds_taken(publish_and_wait)


def _idle_percent(mount: Mount) -> float:
    before = mount.cpu_seconds()
    time.sleep(_IDLE_SECONDS)
    return 100 * (mount.cpu_seconds() - before) / _IDLE_SECONDS
