"""The hardware that the figures come from."""

import os
import platform
import re
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


def describe() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{CORES} cores of {processor}, {memory_gib:.0f} GiB, Linux {platform.release()}"
