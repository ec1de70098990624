"""What every peer can be asked. Peers run inside this process, so they pay nothing for start-up."""

from pathlib import Path
from typing import Protocol

from benchmark.job import Export


class Peer(Protocol):
    name: str
    version: str

    def export(self, job: Export, destination: Path) -> None:
        """Writes the text to a file or a pipe, keeping no data or footers for the next call."""

    def convert(self, csv: Path, parquet: Path) -> None:
        """Writes snappy Parquet, inferring the types."""
