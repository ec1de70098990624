"""Results as Markdown tables."""

from collections.abc import Iterable
from statistics import median

from benchmark.results import US, Comparison, Results, Section


def preamble(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    return (
        f"{versions}, on {results.hardware}.\n\n"
        "Each cell is a median, with the lowest and highest run in brackets. A peer far behind the fastest runs once.\n"
        f"A ratio is the fastest peer's time divided by that of {US}.\n"
    )


def section_text(section: Section, programs: list[str]) -> str:
    blocks = [f"## {section.title}"]
    if section.comparisons:
        rows = [_comparison_cells(row, programs) for row in section.comparisons]
        if section.mean_ratio:
            rows.append(["Geometric mean", *[""] * len(programs), f"**{section.mean_ratio:.2f}**"])
        blocks.append(_table(["Input", *(f"{name}, s" for name in programs), "Ratio"], rows))
    if notes := [
        f"- {name} on {row.input}: {why}" for row in section.comparisons for name, why in row.left_out.items()
    ]:
        blocks += ["Not measured:", "\n".join(notes)]
    if section.figures:
        rows = [[row.what, f"{_spread(row.samples)} {row.unit}", row.target] for row in section.figures]
        blocks.append(_table(["Measure", "Result", "Target"], rows))
    return "\n\n".join(blocks) + "\n"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _comparison_cells(row: Comparison, programs: list[str]) -> list[str]:
    times = (_spread(row.seconds[name]) if name in row.seconds else "not measured" for name in programs)
    return [row.input, *times, f"{row.ratio:.2f}" if row.ratio else ""]


def _spread(samples: list[float]) -> str:
    middle = number(median(samples))
    return f"{middle} ({number(min(samples))}-{number(max(samples))})" if len(samples) > 1 else middle


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
