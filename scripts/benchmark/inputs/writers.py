"""The ways in which a table reaches the disk: which library writes it, and into how many files."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import deltalake
import polars
import pyarrow as pa
import pyarrow.parquet as pq

from benchmark.peers.duckdb_peer import connect

Writer = Callable[[pa.Table, Path], None]


def by_pyarrow(**options: object) -> Writer:
    return lambda table, path: pq.write_table(table, path, **options)


def as_one_row_group(table: pa.Table, path: Path) -> None:
    pq.write_table(table, path, row_group_size=len(table))


def with_delta_encodings(table: pa.Table, path: Path) -> None:
    def encoding(kind: pa.DataType) -> str:
        if pa.types.is_string(kind):
            return "DELTA_BYTE_ARRAY"
        return "DELTA_BINARY_PACKED" if pa.types.is_integer(kind) or pa.types.is_temporal(kind) else "PLAIN"

    encodings = {field.name: encoding(field.type) for field in table.schema}
    pq.write_table(table, path, use_dictionary=False, column_encoding=encodings)


def by_duckdb(table: pa.Table, path: Path) -> None:
    connect().from_arrow(table).write_parquet(str(path))


def by_polars(table: pa.Table, path: Path) -> None:
    polars.DataFrame(table).write_parquet(path)


def as_files(count: int, per_partition: int | None = None) -> Writer:
    """Numbers are padded, so that every engine sorts the files alike."""

    def write(table: pa.Table, path: Path) -> None:
        for number, part in enumerate(_split(table, count)):
            directory = path / f"bucket=b{number // per_partition:05}" if per_partition else path
            directory.mkdir(parents=True, exist_ok=True)
            pq.write_table(part, directory / f"part-{number:06}.parquet")

    return write


def as_delta_table(table: pa.Table, path: Path) -> None:
    for part in _split(table, 10):
        deltalake.write_deltalake(path, part, mode="append")


def write_lineitem(scale_factor: int, path: Path) -> None:
    program = Path(sys.executable).with_name("tpchgen-cli")
    options = [f"--scale-factor={scale_factor}", "--tables=lineitem", "--compression=SNAPPY", "--quiet"]
    subprocess.run([program, "parquet", *options, "--output-dir", path.parent], check=True)
    path.with_name("lineitem.parquet").rename(path)


def _split(table: pa.Table, count: int) -> list[pa.Table]:
    rows = -(-len(table) // count)
    return [table.slice(number * rows, rows) for number in range(count)]
