"""The datasets that the benchmark reads, made from seeds."""
