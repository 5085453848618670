"""Downloads Fashion-MNIST (Zalando Research, MIT licence) into a new folder, without root.

Usage: fetch_fashion_mnist.py FOLDER
"""

import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

PACKAGE = "dataset-fashion-mnist"
PUBLISHER = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion"
FILES = [
    f"{split}-{part}-ubyte.gz"
    for split in ("train", "t10k")
    for part in ("images-idx3", "labels-idx1")
]


def from_debian(work: Path) -> Path:
    """Unpacks Debian's package in `work` without installing it, and returns the data's folder."""
    # apt gets private package lists, because the system's may be empty and only root can fill them.
    (work / "lists" / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}"]
    apt += ["-o", "APT::Sandbox::User=root"]
    # An unrelated source may be broken; the download tells whether Debian's is.
    subprocess.run([*apt, "update"], check=False)
    subprocess.run([*apt, "download", PACKAGE], check=True, cwd=work)
    subprocess.run(["dpkg-deb", "-x", next(work.glob("*.deb")), work / "package"], check=True)
    return next(work.glob(f"package/**/{FILES[0]}")).parent


def from_publisher(work: Path) -> Path:
    folder = work / "download"
    folder.mkdir()
    for name in FILES:
        urllib.request.urlretrieve(f"{PUBLISHER}/{name}", folder / name)
    return folder


def main(target: Path) -> None:
    fetch = from_debian if shutil.which("apt-get") else from_publisher
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as work:
            fetch(Path(work).resolve()).rename(target)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(
            f"Cannot fetch Fashion-MNIST ({error}). Put {', '.join(FILES)} in a folder, "
            "and run make again with FASHION_MNIST=FOLDER."
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
