"""Reading from an S3 server that is as slow to answer as a distant one."""

from collections.abc import Iterator
from dataclasses import replace

from benchmark.bench import Bench
from benchmark.exports import race_cat
from benchmark.job import Export
from benchmark.results import Section
from benchmark.s3_server import delayed, minio, upload

_DELAY_MS = 30


def s3(bench: Bench) -> Iterator[Section]:
    section = Section(f"Cold `cat` from S3, with {_DELAY_MS} ms added to each request")
    with bench.scratch_path("minio") as directory, minio(directory) as near, delayed(near, _DELAY_MS) as far:
        for name in bench.inputs(["lineitem", "1000-files"]):
            source = replace(upload(bench.catalogue.source(name), near), s3=far)
            section.comparisons.append(race_cat(bench, name, Export(source)))
    yield section
