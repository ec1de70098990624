"""What the suites measured, in a form that survives JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

US = "parquetfs"


@dataclass
class Comparison:
    input: str
    seconds: dict[str, list[float]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def fastest_peer(self) -> str | None:
        return min((name for name in self.seconds if name != US), key=self.median, default=None)

    @property
    def ratio(self) -> float | None:
        """Above 1 when parquetfs is the faster."""
        return self.median(self.fastest_peer) / self.median(US) if self.fastest_peer else None

    def median(self, name: str) -> float:
        return median(self.seconds[name])


@dataclass
class Figure:
    what: str
    samples: list[float]
    unit: str = ""
    target: str = ""


@dataclass
class Section:
    title: str
    comparisons: list[Comparison] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    @property
    def mean_ratio(self) -> float | None:
        ratios = [row.ratio for row in self.comparisons if row.ratio]
        return geometric_mean(ratios) if ratios else None


@dataclass
class Results:
    hardware: str
    versions: dict[str, str]
    sections: list[Section] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        sections = [
            Section(
                section["title"],
                [Comparison(**row) for row in section["comparisons"]],
                [Figure(**row) for row in section["figures"]],
            )
            for section in saved["sections"]
        ]
        return Results(saved["hardware"], saved["versions"], sections)
