"""Random columns of the kinds that real tables hold."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

START_OF_2024_MICROS = 1_704_067_200_000_000
MICROS_PER_SECOND = 1_000_000

ENGLISH = "the order was shipped from our warehouse after payment cleared and customer asked for a refund".split()
NON_ASCII = "Zürich São Kraków naïve Москва данные Αθήνα 東京 数据 서울 القاهرة मुंबई Hà_Nội 🚕".split()


def skewed_choice(random: Generator, rows: int, values: Sequence[object]) -> pa.Array:
    """Earlier values are more common, as Zipf's law has it."""
    weights = 1 / np.arange(1, len(values) + 1)
    return pa.array(values).take(random.choice(len(values), rows, p=weights / weights.sum()))


def digits(random: Generator, rows: int, low: int, high: int) -> pa.Array:
    return pa.array(random.integers(low, high, rows)).cast(pa.string())


def hex_ids(random: Generator, rows: int, width: int) -> pa.Array:
    text = pa.py_buffer(random.bytes(rows * width // 2).hex().encode())
    return pa.FixedSizeBinaryArray.from_buffers(pa.binary(width), rows, [None, text]).cast(pa.string())


def concatenated(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def list_offsets(random: Generator, rows: int, shortest: int, longest: int) -> pa.Array:
    lengths = random.integers(shortest, longest + 1, rows)
    return pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())


def word_lists(random: Generator, rows: int, words: Sequence[str], shortest: int, longest: int) -> pa.Array:
    offsets = list_offsets(random, rows, shortest, longest)
    return pa.ListArray.from_arrays(offsets, skewed_choice(random, offsets[-1].as_py(), words))


def sentences(random: Generator, rows: int, words: Sequence[str], shortest: int, longest: int) -> pa.Array:
    return pc.binary_join(word_lists(random, rows, words, shortest, longest), " ")


def rising_times(random: Generator, rows: int, mean_gap_micros: int) -> pa.Array:
    gaps = random.integers(0, 2 * mean_gap_micros, rows)
    return pa.array(START_OF_2024_MICROS + np.cumsum(gaps), pa.timestamp("us"))


def prices(random: Generator, rows: int, typical: float) -> pa.Array:
    return pa.array((random.lognormal(0, 0.6, rows) * typical).round(2))


def decimals(random: Generator, rows: int, scale: int) -> pa.Array:
    """Values of up to 36 digits, built as the two words of a 128-bit integer."""
    words = np.column_stack([random.integers(0, 2**63, rows), random.integers(-(2**54), 2**54, rows)])
    return pa.Array.from_buffers(pa.decimal128(38, scale), rows, [None, pa.py_buffer(words)])


def with_nulls(random: Generator, values: pa.Array, share: float) -> pa.Array:
    return pc.if_else(random.random(len(values)) < share, None, values)
