"""ClickHouse, embedded as chdb. It keeps row order only when told to."""

from pathlib import Path

import chdb
from chdb.session import Session

from benchmark.job import Export, Format, Layout, Source

_SETTINGS = {
    "input_format_parquet_preserve_order": "1",
    "use_parquet_metadata_cache": "0",
    "use_page_cache_for_object_storage": "0",
    "format_csv_null_representation": "''",
    "format_tsv_null_representation": "''",
    "output_format_json_quote_64bit_integers": "0",
    "output_format_parquet_compression_method": "'snappy'",
}
_FORMATS = {Format.CSV: "CSV", Format.TSV: "TSV", Format.JSONL: "JSONEachRow"}


def _table(source: Source) -> str:
    if s3 := source.s3:
        url = source.glob.replace("s3:/", s3.endpoint, 1)
        return f"s3('{url}', '{s3.key_id}', '{s3.secret}', 'Parquet')"
    if source.layout is Layout.DELTA:
        return f"deltaLakeLocal('{source.location}')"
    return f"file('{source.glob}', 'Parquet')"


class ClickHouse:
    name = "ClickHouse"
    version = f"{chdb.engine_version} (chdb {chdb.__version__})"

    def __init__(self) -> None:
        self._session = Session()
        for name, value in _SETTINGS.items():
            self._session.query(f"SET {name} = {value}")

    def export(self, job: Export, destination: Path) -> None:
        table = _table(job.source)
        # It reads several files at once, and no setting keeps those in order.
        if job.source.layout in (Layout.FLAT, Layout.HIVE):
            table += " ORDER BY _path, _row_number"
        query = job.select_from(table, to_json="toJSONString")
        if job.source.s3:
            query += f" SETTINGS max_threads = {job.source.s3_concurrency}, max_download_threads = 32"
        text_format = _FORMATS[job.format] + ("WithNames" if job.has_header else "")
        self._write(query, destination, text_format)

    def convert(self, csv: Path, parquet: Path) -> None:
        self._write(f"SELECT * FROM file('{csv}', 'CSVWithNames')", parquet, "Parquet")

    def _write(self, query: str, destination: Path, file_format: str) -> None:
        self._session.query(f"{query} INTO OUTFILE '{destination}' APPEND FORMAT {file_format}")
