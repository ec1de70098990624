"""One function for each shape of table. Each takes a random generator and a number of rows."""

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from benchmark.inputs import columns
from benchmark.inputs.columns import ENGLISH, MICROS_PER_SECOND, NON_ASCII, START_OF_2024_MICROS


def trips(random: Generator, rows: int) -> pa.Table:
    """Taxi trips: small integers, prices, timestamps in whole seconds, and a few nulls."""
    pickup_seconds = np.sort(random.integers(0, 31 * 86_400, rows)) + random.integers(0, 3_600, rows)
    distance = random.lognormal(0.6, 0.9, rows).round(2)
    duration_seconds = (120 + distance * random.uniform(150, 400, rows)).astype(np.int64)
    fare = (3 + 0.7 * np.ceil(distance * 5)).round(2)
    tip = (fare * random.choice([0, 0.15, 0.2, 0.25], rows)).round(2)
    tolls = np.where(random.random(rows) < 0.07, 6.94, 0)
    pickup = START_OF_2024_MICROS + pickup_seconds * MICROS_PER_SECOND
    return pa.table(
        {
            "vendor_id": columns.skewed_choice(random, rows, [2, 1]).cast(pa.int32()),
            "pickup_at": pa.array(pickup, pa.timestamp("us")),
            "dropoff_at": pa.array(pickup + duration_seconds * MICROS_PER_SECOND, pa.timestamp("us")),
            "passengers": columns.with_nulls(random, columns.skewed_choice(random, rows, range(1, 7)), 0.05),
            "distance": distance,
            "store_and_forward": columns.with_nulls(random, columns.skewed_choice(random, rows, ["N", "Y"]), 0.05),
            "pickup_zone": random.integers(1, 266, rows, np.int32),
            "dropoff_zone": random.integers(1, 266, rows, np.int32),
            "payment_type": columns.skewed_choice(random, rows, range(1, 5)),
            "fare": fare,
            "tip": tip,
            "tolls": tolls,
            "total": (fare + tip + tolls + 1.5).round(2),
        }
    )


def doubles(random: Generator, rows: int) -> pa.Table:
    return pa.table({f"x{number}": random.standard_normal(rows) for number in range(12)})


def logs(random: Generator, rows: int) -> pa.Table:
    """Request logs, whose messages hold commas and quotes, and now and then a line break."""
    message = columns.concatenated(
        columns.skewed_choice(random, rows, ['"GET', '"POST', '"PUT', '"DELETE']),
        columns.skewed_choice(random, rows, [f" /api/v2/{name}/" for name in ("orders", "users", "carts", "items")]),
        columns.digits(random, rows, 1, 10_000_000),
        '" from 192.0.2.',
        columns.digits(random, rows, 1, 255),
        ", ",
        columns.sentences(random, rows, ENGLISH, 3, 9),
        columns.skewed_choice(random, rows, [""] * 19 + [", retrying\n  at Pool.acquire(pool.rs:88)"]),
    )
    return pa.table(
        {
            "time": columns.rising_times(random, rows, 40_000),
            "level": columns.skewed_choice(random, rows, ["INFO", "DEBUG", "WARN", "ERROR"]),
            "host": columns.skewed_choice(random, rows, [f"web-{number:03}" for number in range(200)]),
            "trace_id": columns.hex_ids(random, rows, 32),
            "status": columns.skewed_choice(random, rows, [200, 204, 304, 404, 500]).cast(pa.int32()),
            "latency_ms": random.lognormal(3, 1, rows).astype(np.int32),
            "message": message,
        }
    )


def orders(random: Generator, rows: int) -> pa.Table:
    """An everyday mix of types, for the inputs that vary the file rather than the values."""
    return pa.table(
        {
            "id": np.arange(rows),
            "placed_at": columns.rising_times(random, rows, 5 * MICROS_PER_SECOND),
            "due": pa.array(random.integers(19_700, 20_100, rows, np.int32), pa.date32()),
            "customer": columns.concatenated("customer-", columns.digits(random, rows, 1, 500_000)),
            "country": columns.skewed_choice(random, rows, ["US", "DE", "GB", "FR", "JP", "BR", "IN"]),
            "quantity": random.integers(1, 50, rows, np.int32),
            "price": columns.prices(random, rows, 40),
            "gift": random.random(rows) < 0.1,
            "note": columns.with_nulls(random, columns.sentences(random, rows, ENGLISH, 2, 8), 0.4),
        }
    )


def narrow(random: Generator, rows: int) -> pa.Table:
    return pa.table({"id": np.arange(rows), "count": random.integers(0, 1_000, rows, np.int32)})


def wide(random: Generator, rows: int, width: int = 1_000) -> pa.Table:
    def column(number: int) -> pa.Array:
        match number % 3:
            case 0:
                return pa.array(random.integers(0, 100_000, rows))
            case 1:
                return columns.prices(random, rows, 100)
            case _:
                return columns.skewed_choice(random, rows, ENGLISH)

    return pa.table({f"c{number}": column(number) for number in range(width)})


def mostly_null(random: Generator, rows: int) -> pa.Table:
    dense = wide(random, rows, 40)
    sparse = {name: columns.with_nulls(random, dense[name], 0.95) for name in dense.column_names}
    return pa.table({"id": np.arange(rows), **sparse})


def unique_strings(random: Generator, rows: int) -> pa.Table:
    return pa.table(
        {
            "token": columns.hex_ids(random, rows, 32),
            "email": columns.concatenated("u", columns.hex_ids(random, rows, 10), "@example.com"),
            "path": columns.concatenated("/items/", columns.digits(random, rows, 1, 10**12)),
        }
    )


def non_ascii(random: Generator, rows: int) -> pa.Table:
    return pa.table(
        {
            "city": columns.skewed_choice(random, rows, NON_ASCII),
            "title": columns.sentences(random, rows, NON_ASCII, 2, 5),
            "body": columns.sentences(random, rows, NON_ASCII, 4, 12),
        }
    )


def long_text(random: Generator, rows: int) -> pa.Table:
    words = [*ENGLISH, "however,", "done.\nThen", '"urgent"']
    return pa.table({"id": np.arange(rows), "body": columns.sentences(random, rows, words, 200, 2_000)})


def nested(random: Generator, rows: int) -> pa.Table:
    offsets = columns.list_offsets(random, rows, 0, 4)
    count = offsets[-1].as_py()
    item = {"sku": pa.array(random.integers(1, 10**6, count)), "price": columns.prices(random, count, 20)}
    address = {"city": columns.skewed_choice(random, rows, ENGLISH), "zone": pa.array(random.integers(1, 99, rows))}
    return pa.table(
        {
            "id": np.arange(rows),
            "tags": columns.word_lists(random, rows, ENGLISH, 0, 5),
            "address": pa.table(address).to_struct_array(),
            "items": pa.ListArray.from_arrays(offsets, pa.record_batch(item).to_struct_array()),
        }
    )


def wide_decimals(random: Generator, rows: int) -> pa.Table:
    return pa.table({f"scale_{scale}": columns.decimals(random, rows, scale) for scale in (2, 10, 18)})


def events(random: Generator, rows: int) -> pa.Table:
    times = {name: columns.rising_times(random, rows, MICROS_PER_SECOND) for name in ("created", "sent", "seen")}
    return pa.table({"id": np.arange(rows), **times})
