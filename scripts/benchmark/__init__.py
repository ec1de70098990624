"""Times parquetfs beside DuckDB, Polars and ClickHouse. Run it through `scripts/bench`."""
