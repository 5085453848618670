"""A fit that runs while Python watches it, in a classic session or in a Spark Connect server."""

from __future__ import annotations

import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import fields
from typing import Any

from firesteel import _connect, _jar
from firesteel.ml._progress import EpochReport, Progress
from firesteel.ml._served import ServedModel
from firesteel.nn._module import Json


class ClassicFit:
    def __init__(self, estimator: Any, dataset: Any) -> None:
        self._java = _jar.jvm().ml.BackgroundFit(estimator, dataset._jdf)

    def progress(self, wanted: bool) -> Progress:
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
            # After an interrupted call the JVM closes all its connections, even one just made.
            self._java.cancel()


class ServedFit:
    # Each question is a query in the server.
    _SECONDS_BETWEEN_QUESTIONS = 0.5

    def __init__(self, estimator: Json, dataset: Any) -> None:
        self._id = f"firesteel-{uuid.uuid4()}"
        self._session = dataset.sparkSession
        self._epochs, self._total = 0.0, 0
        self._heard, self._asked_at = 0, time.monotonic()
        tags = {self._id, *self._session.getTags()}

        def fit() -> ServedModel:
            for tag in tags:
                self._session.addTag(tag)
            request = {"action": "fit", "fit": self._id, "stage": estimator}
            return ServedModel(_connect.make_model(request, dataset))

        thread = ThreadPoolExecutor(1, "firesteel-fit")
        self._result = thread.submit(fit)
        thread.shutdown(wait=False)

    def progress(self, wanted: bool) -> Progress:
        done, news = self._result.done(), None
        if done:
            whole = self.model().facts["progress"]
            news = whole | {"reports": whole["reports"][self._heard :]}
        elif wanted and time.monotonic() - self._asked_at > self._SECONDS_BETWEEN_QUESTIONS:
            request = {"action": "progress", "fit": self._id, "heard": self._heard}
            news = _connect.ask(request, rows=self._session.range(0))
            self._asked_at = time.monotonic()
        if news is None:
            return Progress(done, self._epochs, self._total, [])
        self._epochs, self._total = news["epochs"], news["total"]
        self._heard += len(news["reports"])
        reports = [EpochReport(**each) for each in news["reports"]]
        return Progress(done, self._epochs, self._total, reports)

    def model(self) -> ServedModel:
        return self._result.result()

    def cancel(self) -> None:
        # The request may not have reached the server yet.
        while not self._result.done():
            self._session.interruptTag(self._id)
            wait([self._result], timeout=0.2)
