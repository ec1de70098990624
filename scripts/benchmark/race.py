"""Times parquetfs and the peers on one job, taking turns so that a noisy moment falls on all alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmark.results import US, Comparison

# A slow peer this far behind the fastest one cannot decide the ratio, so it is timed only once.
_FAR_BEHIND = 1.75
_SLOW_SECONDS = 0.5


@dataclass(frozen=True)
class Rival:
    name: str
    time: Callable[[], float]
    check: Callable[[], None]
    warm_up: Callable[[], None]


def race(input_name: str, time_ours: Callable[[], float], rivals: list[Rival], runs: int) -> Comparison:
    row = Comparison(input_name, {US: [time_ours()]})
    for rival in rivals:
        with _left_out_on_failure(rival, row):
            rival.warm_up()
            row.seconds[rival.name] = [rival.time()]

    unchecked = {rival.name: rival for rival in rivals}

    def check_fastest() -> None:
        while (name := row.fastest_peer) and (rival := unchecked.pop(name, None)):
            with _left_out_on_failure(rival, row):
                rival.check()

    check_fastest()
    for _ in range(runs - 1):
        row.seconds[US].append(time_ours())
        for rival in rivals:
            if _is_in_contention(rival, row):
                with _left_out_on_failure(rival, row):
                    row.seconds[rival.name].append(rival.time())
    check_fastest()
    return row


def _is_in_contention(rival: Rival, row: Comparison) -> bool:
    if rival.name not in row.seconds or not row.fastest_peer:
        return False
    return min(row.seconds[rival.name]) < max(_SLOW_SECONDS, _FAR_BEHIND * row.median(row.fastest_peer))


@contextmanager
def _left_out_on_failure(rival: Rival, row: Comparison) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The engines share no narrower type.
        # DuckDB turns Ctrl-C into this error.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        row.seconds.pop(rival.name, None)
        row.left_out[rival.name] = str(error).partition("\n")[0].replace(str(Path.home()), "~")
