"""Puts the two jars into the wheel: those in the folder FIRESTEEL_JARS, or else new ones."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleJars(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("An editable install would lack the jars. Install without -e.")
        ready = os.environ.get("FIRESTEEL_JARS")
        if not ready:
            subprocess.run(["make", "jar", f"PYTHON={sys.executable}"], cwd=self.root, check=True)
            # These jars hold this machine's library alone.
            build_data["infer_tag"] = True
        for scala in ("2.12", "2.13"):
            name = f"firesteel_{scala}-{self.metadata.version}.jar"
            jar = Path(self.root, ready or "target/jars", name)
            build_data["force_include"][str(jar)] = f"firesteel/jars/{name}"
