"""The programs that consume the text, from a view or from a pipe, and the clock around them."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# The most that Linux allows by default. It spares a writer most of its waits for the reader.
_PIPE_BYTES = 1 << 20


def seconds_taken(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Reader:
    command: tuple[str, ...]

    def time_file(self, path: Path) -> float:
        """Only the reader touches the path: a stat from Python would make the mount measure the view first."""
        # For each row, gawk takes time in proportion to the length of its argument, and a pipe has none.
        command = [*self.command, path.name]
        return seconds_taken(lambda: subprocess.run(command, cwd=path.parent, stdout=subprocess.DEVNULL, check=True))

    def time_pipe(self, write_to: Callable[[Path], object]) -> float:
        read_end, write_end = os.pipe()
        fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        start = time.perf_counter()
        with subprocess.Popen(self.command, stdin=read_end, stdout=subprocess.DEVNULL) as reader:
            os.close(read_end)
            try:
                write_to(Path(f"/proc/{os.getpid()}/fd/{write_end}"))
            except BaseException:
                # A writer that failed may still hold the pipe open.
                reader.kill()
                raise
            finally:
                os.close(write_end)
        if reader.returncode:
            raise subprocess.CalledProcessError(reader.returncode, self.command)
        return time.perf_counter() - start

    def output(self, path: Path) -> bytes:
        """Without the file's name, which `wc` prints."""
        return subprocess.check_output([*self.command, path]).replace(bytes(path), b"")


_COUNT_BYTES = """
import sys
with open(sys.argv[1] if sys.argv[1:] else 0, "rb") as text:
    print(sum(map(len, iter(lambda: text.read(1 << 16), b""))))
"""

CAT = Reader(("cat",))
HEAD = Reader(("head", "-n", "11"))
TAIL = Reader(("tail",))
WC = Reader(("wc", "-l"))
AWK = Reader(("awk", "-F,", "{ total += length($2) } END { print total }"))
CUT = Reader(("cut", "-d,", "-f2"))
PYTHON = Reader((sys.executable, "-I", "-S", "-c", _COUNT_BYTES))
