"""The converters that parquetfs is timed against."""
