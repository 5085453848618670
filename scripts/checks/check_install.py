"""Installs Firesteel outside the checkout, as the manual tells a new user to, and trains.

Usage: check_install.py wheel|git|sbt...

Each way of installing runs on Spark 3.5 and on Spark 4. "wheel" and "git" run the README's first
Python sample, and "sbt" builds tests/install/Main.scala with the install page's dependency.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PYSPARKS = ("3.5.0", "3.5.10", "4.3.0")
SPARK_ENVIRONMENT = os.environ | {
    "SPARK_LOCAL_IP": "127.0.0.1",
    # The example is too short for the JVM's optimising compiler to pay off.
    "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1",
}


def sample(page: str, language: str) -> str:
    """The first code block in this language on a Markdown page."""
    return str(re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[0])


def without_rust() -> dict[str, str]:
    """An environment without cargo, to show that the wheel needs none."""
    folders = os.environ["PATH"].split(os.pathsep)
    kept = [folder for folder in folders if not shutil.which("cargo", path=folder)]
    return SPARK_ENVIRONMENT | {"PATH": os.pathsep.join(kept)}


def run(folder: Path, environment: dict[str, str], *command: object) -> str:
    """Runs a command in `folder`, and returns its output. A failure ends the script."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=folder, env=environment, text=True, input="", stdout=subprocess.PIPE
    )
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}")
    return done.stdout


def git_url() -> str:
    """This checkout's URL. It names the commit, so that pip can reuse its first build."""
    return f"git+{ROOT.as_uri()}@{run(ROOT, SPARK_ENVIRONMENT, 'git', 'rev-parse', 'HEAD').strip()}"


def expect_accuracy(title: str, output: str) -> None:
    found = re.search(r"Accuracy: ([0-9.]+)", output)
    if not found or float(found[1]) < 0.95:
        sys.exit(f"{title} did not learn:\n{output}")
    print(f"{title}: {found[0]}", flush=True)


def check_python(source: str, environment: dict[str, str]) -> None:
    """Installs `source` beside each PySpark in a new environment, and runs the README's sample."""
    for pyspark in PYSPARKS:
        with tempfile.TemporaryDirectory() as name:
            folder, python = Path(name), Path(name, "venv", "bin", "python")
            run(folder, environment, sys.executable, "-m", "venv", "venv")
            run(
                folder,
                environment,
                python,
                "-m",
                "pip",
                "install",
                "-q",
                "--no-compile",
                source,
                f"pyspark=={pyspark}",
            )
            (folder / "example.py").write_text(sample("README.md", "python"))
            expect_accuracy(
                f"{source} on PySpark {pyspark}", run(folder, environment, python, "example.py")
            )


def check_sbt() -> None:
    """Builds and runs a new sbt project for each Scala version, with the documented dependency."""
    (launcher,) = (ROOT / "target" / "tools").glob("sbt-launch-*.jar")
    lines = (ROOT / "jvm" / "spark.jvmopts").read_text().splitlines()
    options = ", ".join(f'"{line}"' for line in lines if line.startswith("-"))
    for scala, spark in (("2.12.21", "3.5.0"), ("2.13.18", "4.0.1")):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "project").mkdir()
            shutil.copy(ROOT / "jvm" / "project" / "build.properties", folder / "project")
            shutil.copy(ROOT / "tests" / "install" / "Main.scala", folder)
            (folder / "build.sbt").write_text(
                sample("docs/installing.md", "sbt")
                + f'scalaVersion := "{scala}"\n'
                + f'libraryDependencies += "org.apache.spark" %% "spark-mllib" % "{spark}"\n'
                + f"fork := true\njavaOptions ++= Seq({options})\n"
            )
            output = run(
                folder,
                SPARK_ENVIRONMENT,
                "java",
                "-Dsbt.server.autostart=false",
                "-jar",
                launcher,
                "run",
            )
            expect_accuracy(f"sbt on Spark {spark}", output)


def built_wheel() -> str:
    (wheel,) = (ROOT / "dist").glob("*.whl")
    return str(wheel)


if __name__ == "__main__":
    checks = {
        "wheel": lambda: check_python(built_wheel(), without_rust()),
        "git": lambda: check_python(git_url(), SPARK_ENVIRONMENT),
        "sbt": check_sbt,
    }
    for way in sys.argv[1:]:
        checks[way]()
