"""Runs a fit in the background while Python polls it, in a classic or a Spark Connect session.

Both classes implement `_progress.Fit`. An estimator's ``fit`` creates one, and `_progress.follow`
polls it to show a progress bar, call listeners, and cancel it on an interrupt.
"""

from __future__ import annotations

import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import fields
from typing import Any

from firesteel import _connect, _jar
from firesteel.ml._progress import EpochReport, Progress
from firesteel.ml._remote import RemoteModel
from firesteel.nn._module import Json


class ClassicFit:
    """A fit on a thread of the driver's JVM."""

    def __init__(self, estimator: Any, dataset: Any) -> None:
        self._java = _jar.jvm().ml.BackgroundFit(estimator, dataset._jdf)

    def progress(self, detailed: bool) -> Progress:
        # This is read before the reports, so that a finished fit has none left unread.
        done = self._java.isDone()
        reports = [
            EpochReport(*(getattr(java, field.name)() for field in fields(EpochReport)))
            for java in iter(self._java.nextReport, None)
        ]
        return Progress(done, self._java.epochs(), self._java.total(), reports)

    def model(self) -> Any:
        return self._java.model()

    def cancel(self) -> None:
        from py4j.protocol import Py4JNetworkError

        try:
            self._java.cancel()
        except Py4JNetworkError:
            # After an interrupted call the JVM closes all its connections, even a new one, so the
            # call has to be repeated.
            self._java.cancel()


class RemoteFit:
    """A fit in a Spark Connect server. One thread waits for it, while the caller polls."""

    # Each poll costs the server a query.
    _SECONDS_BETWEEN_POLLS = 0.5

    def __init__(self, estimator: Json, dataset: Any) -> None:
        self._id = f"firesteel-{uuid.uuid4()}"
        self._session = dataset.sparkSession
        self._epochs, self._total = 0.0, 0
        self._reports_seen, self._polled_at = 0, time.monotonic()
        # Job tags belong to a thread, so the caller's are copied. The id's tag lets `cancel` find
        # the fit.
        tags = {self._id, *self._session.getTags()}

        def fit() -> RemoteModel:
            for tag in tags:
                self._session.addTag(tag)
            request = {"action": "fit", "fit": self._id, "stage": estimator}
            return RemoteModel(_connect.make_model(request, dataset))

        thread = ThreadPoolExecutor(1, "firesteel-fit")
        self._result = thread.submit(fit)
        thread.shutdown(wait=False)

    def progress(self, detailed: bool) -> Progress:
        done, update = self._result.done(), None
        if done:
            final = self.model().facts["progress"]
            update = final | {"reports": final["reports"][self._reports_seen :]}
        elif detailed and time.monotonic() - self._polled_at > self._SECONDS_BETWEEN_POLLS:
            request = {"action": "progress", "fit": self._id, "reportsSeen": self._reports_seen}
            update = _connect.ask(request, rows=self._session.range(0))
            self._polled_at = time.monotonic()
        if update is None:
            return Progress(done, self._epochs, self._total, [])
        self._epochs, self._total = update["epochs"], update["total"]
        self._reports_seen += len(update["reports"])
        reports = [EpochReport(**each) for each in update["reports"]]
        return Progress(done, self._epochs, self._total, reports)

    def model(self) -> RemoteModel:
        return self._result.result()

    def cancel(self) -> None:
        # The interrupt is repeated, because the request may not have reached the server yet.
        while not self._result.done():
            self._session.interruptTag(self._id)
            wait([self._result], timeout=0.2)
