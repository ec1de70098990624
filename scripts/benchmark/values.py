"""Parses what a program wrote and compares it with the source, value for value."""

from pathlib import Path

import polars
import polars.selectors

from benchmark.job import Export, Format
from benchmark.peers.polars_peer import rows_of

_TSV_ESCAPES = {"\\t": "\t", "\\n": "\n", "\\r": "\r", "\\\\": "\\"}


class WrongValuesError(Exception):
    pass


def check_text(path: Path, job: Export, *, every_column: bool = True) -> None:
    """Without `every_column`, one column vouches for the rows and their order: peers spell some types their own way."""
    expected = rows_of(job)
    names = expected.collect_schema().names()
    if job.format is Format.TSV:
        # TSV has one spelling for null and the empty string.
        expected = expected.with_columns(polars.selectors.string().replace("", None))
    if job.format is Format.JSONL:
        # A JSON parser takes a decimal for a double, which tells apart any two of up to 15 digits.
        expected = expected.with_columns(polars.selectors.decimal().cast(polars.String).cast(polars.Float64))
    expected = expected if every_column else _plainest_column(expected)
    _compare(_parse(path, job, names, expected.collect_schema()), expected, job)


def check_parquet(path: Path, job: Export, *, every_column: bool = True) -> None:
    """The types were inferred from text, so they may differ from the source's."""
    expected = rows_of(job) if every_column else _plainest_column(rows_of(job))
    casts = [polars.col(name).cast(kind) for name, kind in expected.collect_schema().items()]
    _compare(polars.scan_parquet(path).select(casts), expected, job)


def _plainest_column(rows: polars.LazyFrame) -> polars.LazyFrame:
    schema = rows.collect_schema()
    numbers = (name for name, kind in schema.items() if kind.is_integer() or kind.is_float())
    return rows.select(next(numbers, schema.names()[0]))


def _parse(path: Path, job: Export, names: list[str], wanted: polars.Schema) -> polars.LazyFrame:
    if job.format is Format.JSONL:
        return polars.scan_ndjson(path, schema=wanted)
    is_tsv = job.format is Format.TSV
    separator = "\t" if is_tsv else ","
    if job.has_header:
        with path.open() as text:
            if text.readline().rstrip("\n").replace('"', "").split(separator) != names:
                raise WrongValuesError("the header differs from the source's columns")
    flat = {name: kind for name, kind in wanted.items() if not kind.is_nested()}
    rows = polars.scan_csv(
        path,
        has_header=job.has_header,
        separator=separator,
        quote_char=None if is_tsv else '"',
        schema={name: flat.get(name, polars.String) for name in names},
    ).select(wanted.names())
    if is_tsv:
        rows = rows.with_columns(polars.selectors.string().str.replace_many(_TSV_ESCAPES))
    return rows.with_columns(polars.col(name).str.json_decode(wanted[name]) for name in wanted if name not in flat)


def _compare(actual: polars.LazyFrame, expected: polars.LazyFrame, job: Export) -> None:
    names = expected.collect_schema().names()
    if not job.source.is_ordered:
        actual, expected = actual.sort(names[0]), expected.sort(names[0])
    # The marker makes a missing or extra row count even when its values are null.
    sides = [
        rows.select(polars.struct(*names, _present=True).alias(side))
        for side, rows in [("got", actual), ("want", expected)]
    ]
    pairs = polars.concat(sides, how="horizontal_extend").with_row_index("row", offset=1)
    try:
        wrong = pairs.filter(polars.col("got").ne_missing(polars.col("want"))).head(1).collect(engine="streaming")
    except polars.exceptions.PolarsError as error:
        raise WrongValuesError(f"the output does not parse: {error}") from error
    for row, got, want in wrong.iter_rows():
        raise WrongValuesError(f"row {row} differs from the source's\n   got: {got}\nwanted: {want}")
