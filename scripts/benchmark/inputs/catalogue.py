"""Every input by name. Each is made once, and appears only when it is complete."""

import sys
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars
import pyarrow as pa

from benchmark.inputs import tables, writers
from benchmark.inputs.writers import Writer, as_files, by_pyarrow
from benchmark.job import Layout, Source

Shape = Callable[[np.random.Generator, int], pa.Table]
WITH_DEFAULTS = by_pyarrow()


@dataclass(frozen=True)
class Recipe:
    write: Callable[[Path], None]
    layout: Layout = Layout.FILE


def _generated(shape: Shape, rows: int, writer: Writer = WITH_DEFAULTS, layout: Layout = Layout.FILE) -> Recipe:
    def write(path: Path) -> None:
        writer(shape(np.random.default_rng(zlib.crc32(path.name.encode())), rows), path)

    return Recipe(write, layout)


_orders = partial(_generated, tables.orders, 1_000_000)

MAIN = {
    "lineitem": Recipe(partial(writers.write_lineitem, 1)),
    "trips": _generated(tables.trips, 4_000_000, by_pyarrow(compression="zstd")),
    "doubles": _generated(tables.doubles, 2_000_000),
    "logs": _generated(tables.logs, 2_000_000, by_pyarrow(compression="zstd")),
}

WIDER = {
    "tiny": _generated(tables.orders, 130),
    "narrow": _generated(tables.narrow, 8_000_000),
    "wide": _generated(tables.wide, 16_000),
    "mostly-null": _generated(tables.mostly_null, 1_500_000),
    "unique-strings": _generated(tables.unique_strings, 1_300_000),
    "non-ascii": _generated(tables.non_ascii, 1_000_000),
    "long-text": _generated(tables.long_text, 18_000),
    "nested": _generated(tables.nested, 700_000),
    "wide-decimals": _generated(tables.wide_decimals, 800_000),
    "int96": _generated(tables.events, 1_000_000, by_pyarrow(use_deprecated_int96_timestamps=True)),
    "one-row-group": _generated(tables.narrow, 12_000_000, writers.as_one_row_group),
    "tiny-row-groups": _orders(by_pyarrow(row_group_size=200)),
    "small-files": _orders(as_files(10_000), Layout.FLAT),
    "delta-lake": _orders(writers.as_delta_table, Layout.DELTA),
    "gzip": _orders(by_pyarrow(compression="gzip", compression_level=6)),
    "uncompressed": _orders(by_pyarrow(compression="none")),
    "plain-encoding": _orders(by_pyarrow(use_dictionary=False)),
    "delta-encoding": _orders(writers.with_delta_encodings),
    "duckdb-written": _orders(writers.by_duckdb),
    "polars-written": _orders(writers.by_polars),
}

_SPECIAL = {
    "1000-files": _orders(as_files(1_000), Layout.FLAT),
    "lineitem-x10": Recipe(partial(writers.write_lineitem, 10)),
    "partitions-1000": _generated(tables.narrow, 200_000, as_files(10_000, per_partition=10), Layout.HIVE),
    "partitions-10000": _generated(tables.narrow, 2_000_000, as_files(100_000, per_partition=10), Layout.HIVE),
    "columns-1000": _generated(tables.wide, 2_000),
    "columns-10000": _generated(partial(tables.wide, width=10_000), 2_000),
}

RECIPES = MAIN | WIDER | _SPECIAL


@dataclass(frozen=True)
class Catalogue:
    directory: Path

    def source(self, name: str) -> Source:
        recipe = RECIPES[name]
        file_name = f"{name}.parquet" if recipe.layout is Layout.FILE else name
        return Source(str(self._made(file_name, recipe.write)), recipe.layout)

    def csv(self, name: str) -> Path:
        def write(path: Path) -> None:
            polars.scan_parquet(self.source(name).location).sink_csv(path, datetime_format="%F %T%.6f")

        return self._made(f"{name}.csv", write)

    def _made(self, file_name: str, write: Callable[[Path], object]) -> Path:
        path = self.directory / file_name
        if not path.exists():
            print(f"making {path}", file=sys.stderr)
            self.directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.directory, prefix=".unfinished-") as staging:
                staged = Path(staging, file_name)
                write(staged)
                staged.rename(path)
        return path
