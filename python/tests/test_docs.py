"""Every code sample runs, in today's manual and in that of the last release.

The JVM tests run the Scala samples.
"""

import re

import numpy as np
import pytest

from conftest import RELEASED_MANUAL, ROOT, frame, samples

RUN_ELSEWHERE = {
    ("docs/spark-connect.md", "python"): "test_connect.py",
    ("docs/spark-connect.md", "sh"): "conftest.py",
    ("docs/mlflow.md", "python"): "test_mlflow.py",
    ("docs/installing.md", "sbt"): "scripts/checks/check_install.py",
}
SLOW_PAGES = {"docs/time-series.md"}


def pages(manual):
    files = [*manual.glob("README.md"), *sorted(manual.glob("docs/*.md"))]
    return [file.relative_to(manual).as_posix() for file in files]


def python_pages():
    for edition, manual in (("current", ROOT), ("released", RELEASED_MANUAL)):
        for page in pages(manual):
            if samples(page, "python", manual) and (page, "python") not in RUN_ELSEWHERE:
                marks = [pytest.mark.slow] if edition == "released" or page in SLOW_PAGES else []
                yield pytest.param(manual, page, marks=marks, id=f"{edition} {page}")


@pytest.mark.parametrize(("manual", "page"), list(python_pages()))
def test_python_samples_run(spark, manual, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = frame(spark, np.eye(784)[np.arange(40) % 10], np.arange(40) % 10)
    names = {"train": train, "test": train, "folder": str(tmp_path)}
    for sample in samples(page, "python", manual):
        exec(compile(sample, page, "exec"), names)


def test_no_sample_is_of_a_kind_that_nothing_runs(manual):
    for page in pages(manual):
        fences = re.findall(r"^ *```(.*)$", (manual / page).read_text(), re.MULTILINE)[::2]
        languages = {kind for kind in fences if (page, kind) not in RUN_ELSEWHERE}
        assert languages <= {"scala", "python"}, page


@pytest.mark.slow
def test_the_released_command_for_a_connect_server_is_the_one_that_the_tests_run():
    (released,) = samples("docs/spark-connect.md", "sh", RELEASED_MANUAL)
    (current,) = samples("docs/spark-connect.md", "sh")
    assert released.split() == current.split()


def test_every_make_target_and_benchmark_in_the_docs_exists():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    benchmarks = re.findall(r"RUN\.(\w+)", (ROOT / "benchmarks/bench.mk").read_text())
    for page in pages(ROOT):
        text = (ROOT / page).read_text()
        assert set(re.findall(r"`make ([\w-]+)", text)) <= set(targets), page
        assert set(re.findall(r"WHAT=(\w+)", text)) <= set(benchmarks), page


def test_each_message_of_the_troubleshooting_page_is_in_the_source():
    files = [*ROOT.glob("native/**/*.rs"), *ROOT.glob("jvm/library/src/main/**/*.scala")]
    # A long message goes on in the next line: after a backslash in Rust, and a plus in Scala.
    line_breaks = r'\\\n\s*|" \+\n\s*s?"'
    source = re.sub(line_breaks, "", "".join(file.read_text() for file in files))
    fragments = re.findall(r"^\| `(.+?)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    assert len(fragments) > 20
    assert [fragment for fragment in fragments if fragment not in source] == []
