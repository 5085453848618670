"""Times Firesteel against a peer in predict_batch_udf, and measures the memory of both.

Each side is a Spark application of its own, which runs embed_in_spark.py. They take turns.
"""

import statistics
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from published_models import PublishedModel

SECONDS_BETWEEN_SAMPLES = 0.5


@dataclass(frozen=True)
class Measured:
    # Rows a second, in the median turn.
    rate: float
    # The peak memory of the Python driver, the JVM and the Python workers together.
    mebibytes: float


class Application:
    """A running embed_in_spark.py."""

    def __init__(self, *arguments: str) -> None:
        script = Path(__file__).with_name("embed_in_spark.py")
        self.process = psutil.Popen(
            [sys.executable, script, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.peak_bytes = 0
        while self.read_line() != "ready":
            pass

    def run_job(self) -> float:
        """The seconds of one job."""
        print(file=self.process.stdin, flush=True)
        return float(self.read_line())

    def read_line(self) -> str:
        """Waits for the application's next line, and samples its memory meanwhile."""
        answered = threading.Event()

        def watch() -> None:
            while not answered.wait(SECONDS_BETWEEN_SAMPLES):
                self.sample_memory()

        threading.Thread(target=watch).start()
        line: str = self.process.stdout.readline()
        answered.set()
        if not line:
            sys.exit("embed_in_spark.py has failed. Its error is printed above.")
        return line.strip()

    def sample_memory(self) -> None:
        # The proportional set size counts a page once, even if several processes share it.
        with suppress(psutil.NoSuchProcess):
            processes = [self.process, *self.process.children(recursive=True)]
            total = sum(process.memory_full_info().pss for process in processes)
            self.peak_bytes = max(self.peak_bytes, total)

    def close(self) -> None:
        self.process.communicate()


def compare_jobs(
    model: PublishedModel, inputs: list[Any], precision: str, peer: list[str], rounds: int
) -> list[Measured]:
    """Firesteel's figures, and then the peer's. `peer` is embed_in_spark.py's side and setting."""
    with tempfile.TemporaryDirectory() as folder:
        column = "text" if model.reads_text else "content"
        pd.DataFrame({column: inputs}).to_parquet(Path(folder, "rows.parquet"))
        with (
            closing(Application(folder, model.name, "firesteel", precision)) as ours,
            closing(Application(folder, model.name, *peer)) as theirs,
        ):
            sides = (ours, theirs)
            turns = [{side: side.run_job() for side in sides} for _ in range(rounds)]
    return [
        Measured(
            len(inputs) / statistics.median(turn[side] for turn in turns), side.peak_bytes / 2**20
        )
        for side in sides
    ]
