"""Polars' streaming engine, whose sinks keep row order by default."""

import os
from pathlib import Path

import polars

from benchmark.job import Export, Format, Layout, Source

_CONCURRENCY_VARIABLES = (
    "POLARS_MAX_CONCURRENT_SCANS",
    "POLARS_NUM_READERS_PRE_INIT",
    "POLARS_ROW_GROUP_PREFETCH_SIZE",
)


def scan(source: Source) -> polars.LazyFrame:
    if source.layout is Layout.DELTA:
        return polars.scan_delta(source.location)
    if s3 := source.s3:
        options = {name.lower(): value for name, value in s3.environment().items()}
        options |= {"aws_endpoint_url": s3.endpoint, "aws_allow_http": "true"}
        return polars.scan_parquet(source.glob, storage_options=options, credential_provider=None)
    return polars.scan_parquet(source.glob, hive_partitioning=source.layout is Layout.HIVE)


def rows_of(job: Export) -> polars.LazyFrame:
    rows = scan(job.source)
    rows = rows.select(job.column) if job.column else rows
    return rows.head(job.limit) if job.limit else rows


def _as_json(name: str) -> polars.Expr:
    """Polars encodes only structs, so this wraps the value in one and cuts the wrapper off."""
    wrapped = polars.struct(v=name).struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").alias(name)


def _tune_for(source: Source) -> None:
    """Polars reads these variables at each query, and has no other way to set them."""
    for name in _CONCURRENCY_VARIABLES:
        if source.s3:
            os.environ[name] = str(source.s3_concurrency)
        else:
            os.environ.pop(name, None)


class Polars:
    name = "Polars"
    version = polars.__version__

    def export(self, job: Export, destination: Path) -> None:
        _tune_for(job.source)
        rows = rows_of(job)
        if job.json_columns:
            rows = rows.with_columns(map(_as_json, job.json_columns))
        match job.format:
            case Format.CSV:
                rows.sink_csv(destination)
            case Format.TSV:
                rows.sink_csv(destination, separator="\t", quote_style="never", include_header=job.has_header)
            case Format.JSONL:
                rows.sink_ndjson(destination)

    def convert(self, csv: Path, parquet: Path) -> None:
        polars.scan_csv(csv, try_parse_dates=True).sink_parquet(parquet, compression="snappy")
