"""Runs the parquetfs binary: mounts that end by themselves, and its other commands."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.job import Source


@dataclass(frozen=True)
class Mount:
    point: Path

    def counter(self, name: str) -> int:
        return int(self._status()["counters"][name])

    def peak_resident_mib(self) -> float:
        fields = dict(line.split(":", 1) for line in self._about_daemon("status").splitlines())
        return int(fields["VmHWM"].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        after_name = self._about_daemon("stat").rpartition(")")[2].split()
        user_ticks, system_ticks = after_name[11:13]
        return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")

    def _about_daemon(self, file_name: str) -> str:
        return Path("/proc", str(self._status()["pid"]), file_name).read_text()

    def _status(self) -> Any:
        return json.loads((self.point / "status.json").read_text())


@dataclass(frozen=True)
class Parquetfs:
    binary: Path
    scratch: Path

    def version(self) -> str:
        return subprocess.check_output([self.binary, "--version"], text=True).split()[-1]

    @contextmanager
    def empty_cache(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch, prefix="cache-") as directory:
            yield Path(directory)

    @contextmanager
    def mount(self, source: Source, *options: str, cache: Path | None = None) -> Iterator[Mount]:
        """Starts from an empty cache unless it is given one."""
        point = Path(tempfile.mkdtemp(dir=self.scratch, prefix="mount-"))
        environment = dict(os.environ)
        if source.s3:
            options += ("--endpoint-url", source.s3.endpoint)
            environment |= source.s3.environment()
        with self.empty_cache() as empty:
            command: list[str | Path] = [self.binary, "mount", source.location, point, "--cache-dir", cache or empty]
            subprocess.run([*command, *options], env=environment, stdout=subprocess.DEVNULL, check=True)
            try:
                yield Mount(point)
            finally:
                subprocess.run([self.binary, "unmount", "--force", point], stdout=subprocess.DEVNULL, check=True)
                point.rmdir()

    def cat(self, source: Source, cache: Path, destination: Path) -> None:
        with destination.open("wb") as output:
            subprocess.run([self.binary, "cat", source.location, "--cache-dir", cache], stdout=output, check=True)

    def write(self, csv: Path, parquet: Path) -> None:
        subprocess.run([self.binary, "write", "--quiet", csv, parquet], stdout=subprocess.DEVNULL, check=True)
