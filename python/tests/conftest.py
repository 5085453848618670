import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

import firesteel

ROOT = Path(__file__).resolve().parents[2]
# The README and docs/ of the last release, which the Makefile takes from git.
RELEASED_MANUAL = ROOT / "target/released-manual"

os.environ |= {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "MPLBACKEND": "agg",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Tests are too short to repay the optimising compiler.
    "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC",
}
# A shell starts its background jobs deaf to interrupts, for which some tests would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

SETTINGS = {
    "spark.driver.memory": "3g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
}
LEFT_OUT = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption(
        "--connect",
        action="store_true",
        help="run the tests that use a session through a Spark Connect server",
    )


def reason_to_leave_out(test, connect):
    if test.get_closest_marker("torch") and not os.environ.get("TORCH_PYTHON"):
        return "it needs PyTorch, and TORCH_PYTHON is unset"
    if not connect:
        return "it runs under --connect" if test.get_closest_marker("connect") else None
    if marker := test.get_closest_marker("classic"):
        return marker.args[0]
    return None if "spark" in test.fixturenames else "it uses no session"


def pytest_collection_modifyitems(config, items):
    reasons = {test: reason_to_leave_out(test, config.getoption("--connect")) for test in items}
    left_out = {test: reason for test, reason in reasons.items() if reason}
    items[:] = [test for test in items if test not in left_out]
    config.hook.pytest_deselected(items=list(left_out))
    lines = (f"Left out: {test.originalname}, because {why}." for test, why in left_out.items())
    config.stash[LEFT_OUT] = list(dict.fromkeys(lines))


def pytest_terminal_summary(terminalreporter, config):
    for line in config.stash.get(LEFT_OUT, []):
        terminalreporter.write_line(line)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The address of a Spark Connect server, started as the manual says."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (command,) = samples("docs/spark-connect.md", "sh")
    settings = SETTINGS | {"spark.master": "local[2]", "spark.connect.grpc.binding.port": port}
    options = " ".join(f"-c {name}={value}" for name, value in settings.items())
    folder = tmp_path_factory.mktemp("server")
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            ["bash", "-c", command.replace("spark-submit", f"spark-submit {options}")],
            cwd=folder,
            env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while "Spark Connect server started" not in log.read_text():
            assert process.poll() is None, log.read_text()
            time.sleep(0.2)
        yield f"sc://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


@pytest.fixture(scope="session")
def spark(request):
    if request.config.getoption("--connect"):
        # As a variable, it also reaches the samples that make their own session.
        os.environ["SPARK_REMOTE"] = request.getfixturevalue("server")
        builder = SparkSession.builder
    else:
        settings = SETTINGS | {"spark.jars": firesteel.jar_path()}
        builder = SparkSession.builder.master("local[2]").config(map=settings)
    session = builder.getOrCreate()
    yield session
    session.stop()


def frame(spark, features, labels):
    """Held in the JVM, so that no job needs a Python worker."""
    rows = [(Vectors.dense(np.ravel(x)), float(y)) for x, y in zip(features, labels)]
    return spark.createDataFrame(rows, ["features", "label"]).localCheckpoint()


@pytest.fixture(scope="session")
def blobs(spark):
    labels = np.arange(120) % 3
    noise = np.random.default_rng(1).normal(size=(120, 6))
    return frame(spark, noise + 2 * (np.arange(6) % 3 == labels[:, None]), labels)


def column(data, name):
    return np.array([row[0] for row in data.select(name).collect()])


def saved_value(stage, name, folder):
    """A param as the JVM has it, since it is the JVM that saves."""
    stage.write().overwrite().save(folder / "saved")
    metadata = json.loads((folder / "saved/metadata/part-00000").read_text())
    return (metadata["defaultParamMap"] | metadata["paramMap"])[name]


@pytest.fixture(
    params=[ROOT, pytest.param(RELEASED_MANUAL, marks=pytest.mark.slow)],
    ids=["current", "released"],
)
def manual(request):
    """The folder of today's manual, and then that of the last release's."""
    assert request.param.is_dir(), "Run `make target/released-manual` first."
    return request.param


def samples(page, language, manual=ROOT):
    return re.findall(f"```{language}\n(.*?)```", (manual / page).read_text(), re.DOTALL)


def run_python(code, *arguments, python=sys.executable, **environment):
    done = subprocess.run(
        [python, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    return done.stdout
