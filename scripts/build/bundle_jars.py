"""The Hatch build hook that puts the jars into the Python wheel.

It takes those in the folder that FIRESTEEL_JARS names. Without that variable, it runs `make jar` to
build one for each Scala version.
"""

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
        prebuilt = os.environ.get("FIRESTEEL_JARS")
        if not prebuilt:
            subprocess.run(["make", "jar", f"PYTHON={sys.executable}"], cwd=self.root, check=True)
            # These jars hold only this machine's library, so the wheel is tagged with its platform.
            build_data["infer_tag"] = True
        folder = Path(self.root, prebuilt or "target/jars")
        jars = sorted(folder.glob(f"firesteel_*-{self.metadata.version}.jar"))
        if not jars:
            sys.exit(f"{folder} holds no jar of Firesteel {self.metadata.version}. Run make jar.")
        for jar in jars:
            build_data["force_include"][str(jar)] = f"firesteel/jars/{jar.name}"
