"""What a suite works with: the binary, the peers, the inputs and a scratch directory."""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmark.inputs.catalogue import Catalogue
from benchmark.peers.peer import Peer
from benchmark.product import Parquetfs


@dataclass(frozen=True)
class Bench:
    parquetfs: Parquetfs
    peers: list[Peer]
    catalogue: Catalogue
    chosen_inputs: list[str] | None
    runs: int

    def inputs(self, usual: Iterable[str]) -> Iterator[str]:
        """Those of a suite's inputs that pass the `--inputs` filter."""
        for name in usual:
            if self.chosen_inputs is None or name in self.chosen_inputs:
                print(f"  {name}", file=sys.stderr)
                yield name

    @contextmanager
    def scratch_path(self, name: str = "output") -> Iterator[Path]:
        """A path that does not exist yet, and is gone again afterwards."""
        with tempfile.TemporaryDirectory(dir=self.parquetfs.scratch) as directory:
            yield Path(directory, name)
