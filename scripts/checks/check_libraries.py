"""Checks that the native libraries in a wheel's jars need nothing but glibc 2.17.

Usage: check_libraries.py WHEEL
"""

import io
import sys
from zipfile import ZipFile

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

MACHINES = {"linux-x86_64": "EM_X86_64", "linux-aarch64": "EM_AARCH64"}
OLDEST_GLIBC = (2, 17)
# The ELF flag that keeps a library loaded. build.rs says why ours needs it.
NODELETE = 8
GLIBC_LIBRARIES = ("libc.so.", "libdl.so.", "libm.so.", "libpthread.so.", "ld-linux-")


def problems(library: bytes, machine: str) -> list[str]:
    """The reasons why this library might not work on an old Linux of the architecture `machine`."""
    elf = ELFFile(io.BytesIO(library))
    found = [] if elf["e_machine"] == machine else [f"it is for {elf['e_machine']}"]
    versions: list[str] = []
    for section in elf.iter_sections():
        if isinstance(section, GNUVerNeedSection):
            versions += [need.name for _, needs in section.iter_versions() for need in needs]
        if isinstance(section, DynamicSection):
            needed = [vars(tag)["needed"] for tag in section.iter_tags("DT_NEEDED")]
            found += [f"it needs {name}" for name in needed if not name.startswith(GLIBC_LIBRARIES)]
            if not any(tag["d_val"] & NODELETE for tag in section.iter_tags("DT_FLAGS_1")):
                found.append("it can be unloaded")
    for version in versions:
        source, _, number = version.partition("_")
        if source != "GLIBC" or tuple(map(int, number.split("."))) > OLDEST_GLIBC:
            found.append(f"it needs {version}")
    return found if versions else [*found, "it has no symbol versions"]


if __name__ == "__main__":
    wheel = ZipFile(sys.argv[1])
    jars = [name for name in wheel.namelist() if name.endswith(".jar")]
    if len(jars) != 2:
        sys.exit(f"The wheel must hold two jars, but has {jars}.")
    for name in jars:
        jar = ZipFile(io.BytesIO(wheel.read(name)))
        for platform, machine in MACHINES.items():
            library = jar.read(f"firesteel/native/{platform}/libfiresteel.so")
            if found := problems(library, machine):
                sys.exit(f"{name}, {platform}: {'; '.join(found)}")
            print(f"{name}, {platform}: needs glibc 2.17 at most, and nothing else")
