"""Polls a fit that runs in the JVM: shows a progress bar, calls listeners, and cancels."""

import math
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tqdm.auto import tqdm


@dataclass(frozen=True)
class EpochReport:
    """The figures of one epoch or iteration. The validation ones are NaN without validation."""

    epoch: int
    loss: float
    validationLoss: float
    validationMetric: float
    rowsPerSecond: float
    secondsLeft: float


@dataclass(frozen=True)
class Progress:
    """The state of a fit at one poll."""

    done: bool
    # The epochs or iterations so far, with the fraction of the current one.
    epochs: float
    # The fit's maxIter, or 0 while that is not known yet.
    total: int
    new_reports: Sequence[EpochReport]


class Fit(Protocol):
    """A fit that runs in the background."""

    def progress(self, detailed: bool) -> Progress:
        """Polls the fit. Unless `detailed` is set, only ``done`` has to be up to date."""

    def model(self) -> Any: ...

    def cancel(self) -> None: ...


def follow(fit: Fit, unit: str, listeners: Sequence[Callable[[EpochReport], object]]) -> Any:
    """Waits for a fit, and returns the JVM's model.

    Any exception, such as a KeyboardInterrupt, cancels the fit's Spark jobs.
    """
    try:
        with _bar(unit) as bar:
            started, done = time.monotonic(), False
            while not done:
                # Waiting is done in Python, because an interrupt would break a call to the JVM. The
                # pause grows from 5 to 100 ms, so that a short fit is not kept waiting.
                time.sleep(min(0.1, 0.005 + (time.monotonic() - started) / 50))
                progress = fit.progress(detailed=bool(listeners) or not bar.disable)
                done, bar.total = progress.done, progress.total
                for report in progress.new_reports:
                    bar.set_postfix_str(_status(report), refresh=False)
                    for listener in listeners:
                        listener(report)
                bar.update(progress.epochs - bar.n)
        return fit.model()
    except BaseException:
        fit.cancel()
        raise


def _bar(unit: str) -> "tqdm[Any]":
    """A progress bar, which is shown only in a notebook or a terminal."""
    watched = "ipykernel" in sys.modules or sys.stderr.isatty()
    return tqdm(
        total=0,
        unit=unit,
        disable=not watched,
        # A tuner runs its fits on other threads, and each would otherwise leave a bar behind.
        leave=threading.current_thread() is threading.main_thread(),
        miniters=0,
        smoothing=0,
        bar_format="{unit} {n:.1f}/{total} |{bar}| {elapsed}<{remaining}{postfix}",
    )


def _status(report: EpochReport) -> str:
    validation = (
        "" if math.isnan(report.validationLoss) else f", validation {report.validationLoss:.4g}"
    )
    return f"loss {report.loss:.4g}{validation}, {report.rowsPerSecond:,.0f} rows/s"
