"""DuckDB, which keeps row order by default."""

from pathlib import Path
from urllib.parse import urlsplit

import duckdb

from benchmark.job import Export, Format, Layout, S3Access
from benchmark.machine import CORES

_FORMAT_OPTIONS = {
    Format.CSV: "FORMAT csv",
    Format.TSV: "FORMAT csv, DELIMITER '\t', QUOTE ''",
    Format.JSONL: "FORMAT json",
}


def connect() -> duckdb.DuckDBPyConnection:
    """It never downloads an extension. Where httpfs or delta is not installed, DuckDB is left out of that row."""
    switched_off = ["autoinstall_known_extensions", "autoload_known_extensions", "enable_external_file_cache"]
    connection = duckdb.connect(config=dict.fromkeys(switched_off, False))
    connection.execute("SET enable_progress_bar = false")
    return connection


class DuckDB:
    name = "DuckDB"
    version = duckdb.__version__

    def __init__(self) -> None:
        self._connection = connect()
        self._s3: S3Access | None = None
        self._threads = 0

    def export(self, job: Export, destination: Path) -> None:
        source = job.source
        if source.s3 and source.s3 != self._s3:
            self._sign_in(source.s3)
        self._use_threads(source.s3_concurrency if source.s3 else CORES)
        reader = "read_parquet"
        if source.layout is Layout.DELTA:
            self._connection.execute("LOAD delta")
            reader = "delta_scan"
        query = job.select_from(f"{reader}('{source.glob}')", to_json="to_json")
        options = _FORMAT_OPTIONS[job.format] + (", HEADER false" if job.column else "")
        self._connection.execute(f"COPY ({query}) TO '{destination}' ({options}, USE_TMP_FILE false)")

    def convert(self, csv: Path, parquet: Path) -> None:
        self._use_threads(CORES)
        self._connection.execute(f"COPY (FROM read_csv('{csv}')) TO '{parquet}' (FORMAT parquet, COMPRESSION snappy)")

    def _use_threads(self, count: int) -> None:
        """Only on a change, so that the warm-up pays for starting them."""
        if count != self._threads:
            self._connection.execute(f"SET threads = {count}")
            self._threads = count

    def _sign_in(self, s3: S3Access) -> None:
        self._connection.execute("LOAD httpfs")
        self._connection.execute(
            f"CREATE OR REPLACE SECRET (TYPE s3, KEY_ID '{s3.key_id}', SECRET '{s3.secret}', REGION '{s3.region}', "
            f"ENDPOINT '{urlsplit(s3.endpoint).netloc}', USE_SSL false, URL_STYLE 'path')"
        )
        self._s3 = s3
