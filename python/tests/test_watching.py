"""What a user sees of a fit: listeners, the progress bar, interrupts, plots and displays."""

import io
import os
import signal
import sys
import threading

import pytest
from IPython.lib.pretty import pretty
from pyspark.sql.functions import rand

from conftest import column
from firesteel import ml, models, nn

NETWORK = nn.Sequential(nn.Linear(8), nn.ReLU(), nn.Linear(3))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def validated_fit(blobs):
    """A model that was fitted with validation rows, and the reports that its listener got."""
    reports = []
    estimator = ml.NetworkClassifier(
        network=NETWORK, maxIter=4, stepSize=0.05, validationIndicatorCol="held"
    )
    return estimator.addListener(reports.append).fit(
        blobs.withColumn("held", rand(1) < 0.3)
    ), reports


def test_a_listener_gets_the_same_reports_as_the_history(validated_fit):
    model, reports = validated_fit
    reported = [(report.epoch, report.loss, report.validationMetric) for report in reports]
    assert reported == [
        (row.epoch, row.loss, row.validationMetric) for row in model.summary.history.collect()
    ]
    assert len(reported) == 4


def test_a_summary_is_of_the_training_rows_and_the_params_of_the_fit(blobs):
    rows = blobs.withColumn("held", blobs.label == 2)
    estimator = ml.NetworkClassifier(network=NETWORK, maxIter=1, validationIndicatorCol="held")
    model = estimator.fit(rows)
    expected = model.evaluate(rows.filter("not held"))
    summary = model.setPredictionCol("other").summary
    assert summary.labels == [0, 1] and summary.predictions.count() == 80
    assert summary.predictionCol == expected.predictionCol == "prediction"
    assert summary.fMeasureByLabel(2.0) == expected.fMeasureByLabel(2.0)
    assert model.evaluate(rows).predictions.columns[-1] == "other"


def test_an_exception_from_a_listener_ends_a_running_fit(blobs):
    def stop(report):
        raise TimeoutError(report.epoch)

    with pytest.raises(TimeoutError, match="1"):
        ml.NetworkClassifier(network=NETWORK, maxIter=10**6).addListener(stop).fit(blobs)


def test_a_progress_bar_shows_in_a_terminal_and_not_in_a_log(blobs, monkeypatch):
    for stream, shows in ((Terminal(), True), (io.StringIO(), False)):
        monkeypatch.setattr(sys, "stderr", stream)
        ml.NetworkClassifier(network=NETWORK, maxIter=3).fit(blobs)
        last = stream.getvalue().split("\r")[-1]
        assert (last.startswith("epoch 3.0/3") and "rows/s" in last) if shows else not last


@pytest.mark.classic("it counts what the JVM holds")
@pytest.mark.parametrize("handler", ["pyspark's", signal.default_int_handler])
def test_an_interrupt_cancels_a_long_job_and_frees_its_memory(spark, blobs, handler):
    context, firesteel = spark.sparkContext, spark._jvm.firesteel.Firesteel
    spark._jvm.firesteel.bridge.NativeCache.dropIdle()  # Earlier tests' models.
    cached = context._jsc.getPersistentRDDs().size()
    # One round of this would take minutes.
    wide = nn.Sequential(*[nn.Linear(1500)] * 3, nn.Linear(3))
    estimator = ml.NetworkClassifier(network=wide, batchSize=1, numWorkers=1, stepsPerRound=10**6)

    def interrupt_once_computing():
        while firesteel.liveBytes() < 10**7:
            threading.Event().wait(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, handler if callable(handler) else before)
    threading.Thread(target=interrupt_once_computing, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            estimator.fit(blobs.crossJoin(spark.range(300)))
    finally:
        signal.signal(signal.SIGINT, before)
    assert context._jsc.getPersistentRDDs().size() == cached
    for _ in range(400):
        if firesteel.liveHandles() == 0 and not context.statusTracker().getActiveJobsIds():
            return
        threading.Event().wait(0.05)
    pytest.fail("The job is still running.")


def test_a_summary_plots_its_curves(validated_fit, blobs):
    summary = validated_fit[0].summary
    losses, metric = summary.plot().axes
    drawn = [list(line.get_ydata()) for line in (*losses.lines[:2], metric.lines[0])]
    assert drawn == [
        list(column(summary.history, name))
        for name in ("loss", "validationLoss", "validationMetric")
    ]
    assert (metric.get_ylabel(), losses.lines[2].get_xdata()[0]) == ("Accuracy", summary.bestEpoch)
    (only_axes,) = (
        ml.MultilayerPerceptronRegressor(layers=[6, 1], maxIter=2).fit(blobs).summary.plot().axes
    )
    assert (len(only_axes.lines), only_axes.get_xlabel()) == (1, "Iteration")


def test_a_network_displays_as_its_table(validated_fit):
    model, table = validated_fit[0], NETWORK.describe([6])
    assert "Linear + ReLU" in table and repr(table) == str(table)
    assert pretty(model.getNetwork()) == table == model.describe()
    assert pretty(model) == f"{model!r}\n{table}"
    assert pretty(models.lenet()) == models.lenet().describe([1, 28, 28])
    assert pretty(NETWORK).splitlines()[2] == "0     Linear(outputs=8, bias=True)"
