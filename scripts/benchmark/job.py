"""The work that parquetfs and a peer are both asked to do."""

from dataclasses import dataclass
from enum import Enum, StrEnum

from benchmark.machine import CORES


class Layout(Enum):
    FILE = "one file"
    FLAT = "a directory of files"
    HIVE = "key=value directories"
    DELTA = "a Delta Lake table"


class Format(StrEnum):
    CSV = "csv"
    TSV = "tsv"
    JSONL = "jsonl"


@dataclass(frozen=True)
class S3Access:
    endpoint: str
    key_id: str
    secret: str
    region: str = "us-east-1"

    def environment(self) -> dict[str, str]:
        return {"AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret, "AWS_REGION": self.region}


@dataclass(frozen=True)
class Source:
    location: str
    layout: Layout = Layout.FILE
    s3: S3Access | None = None

    @property
    def is_ordered(self) -> bool:
        """A Delta table's files have no order that the engines share."""
        return self.layout is not Layout.DELTA

    @property
    def s3_concurrency(self) -> int:
        """By default a peer sends about one request a core, and spends most of its time waiting for replies."""
        return max(CORES, 8 if self.layout is Layout.FILE else 240)

    @property
    def glob(self) -> str:
        return self.location + {Layout.FLAT: "/*.parquet", Layout.HIVE: "/*/*.parquet"}.get(self.layout, "")


@dataclass(frozen=True)
class Export:
    """A source's rows as text, in order. One `column` comes as TSV with no header."""

    source: Source
    format: Format = Format.CSV
    column: str | None = None
    limit: int | None = None
    json_columns: tuple[str, ...] = ()

    @property
    def view(self) -> str:
        return f"tables/columns/{self.column}.txt" if self.column else f"tables/all.{self.format}"

    @property
    def has_header(self) -> bool:
        return self.column is None and self.format is not Format.JSONL

    def select_from(self, table: str, to_json: str) -> str:
        """The SQL for it, given the engine's function that spells a nested value as JSON."""
        columns = f'"{self.column}"' if self.column else "*"
        if self.json_columns:
            columns += " REPLACE (" + ", ".join(f'{to_json}("{name}") AS "{name}"' for name in self.json_columns) + ")"
        return f"SELECT {columns} FROM {table}" + (f" LIMIT {self.limit}" if self.limit else "")
