"""Checks our Rust declarations of MKL's and oneDNN's functions against their C headers.

Usage: check_headers.py INCLUDE_FOLDER

Each declaration in native/engines/*/api.rs becomes a static assertion for the C compiler.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

HEADERS = {"mkl": ["mkl.h"], "onednn": ["dnnl.h", "dnnl_debug.h", "omp.h"]}
PRIMITIVES = {
    "": "void",
    "c_void": "void",
    "c_char": "char",
    "c_int": "int",
    "c_uint": "unsigned",
    "i32": "int32_t",
    "i64": "int64_t",
    "usize": "size_t",
    "f32": "float",
    "f64": "double",
}


def c_type(rust: str) -> str:
    """The C spelling of a Rust type. A name that is not a primitive is the header's own."""
    match rust.split(maxsplit=1):
        case ["*const", target]:
            return f"{c_type(target)} const *"
        case ["*mut", target]:
            return f"{c_type(target)} *"
        case ["extern", _]:
            return "void (*)(void)"
    return PRIMITIVES.get(rust.strip(), rust)


def claims(source: str) -> Iterator[str]:
    """For each declaration in the Rust source, a C expression that is true if it matches."""
    for name, value in re.findall(r"pub const (\w+): \w+ = (\d+);", source):
        yield f"{name} == {value}"
    for name, kind in re.findall(r"pub type (\w+) = (.+);", source):
        # Enumerations and opaque pointers travel as any integer or pointer of their size.
        yield f"sizeof({name}) == sizeof({c_type(kind)})"
    for name, arguments, result in re.findall(r"fn (\w+)\(([^)]*)\)(?: -> ([^;]+))?;", source):
        listed = ", ".join(c_type(each) for each in arguments.strip().rstrip(",").split(","))
        yield f"__builtin_types_compatible_p(typeof({name}), {c_type(result)} ({listed}))"
    for name, body in re.findall(r"pub struct (\w+) \{([^}]*)\}", source):
        fields = re.findall(r"pub (\w+): (.+),", body)
        ours = f"struct {{ {' '.join(f'{c_type(kind)} {field};' for field, kind in fields)} }}"
        yield f"sizeof({name}) == sizeof({ours})"
        yield from (
            f"offsetof({name}, {field}) == offsetof({ours}, {field})" for field, _ in fields
        )


def main(folder: str) -> None:
    for engine, headers in HEADERS.items():
        source = Path(f"native/engines/{engine}/api.rs").read_text()
        checks = [f'_Static_assert({claim}, "");' for claim in claims(source)]
        # Counting the declarations separately shows if the patterns above have missed one.
        declared = len(re.findall(r"^\s*(?:fn|pub (?:const|type|struct|\w+:)) ", source, re.M))
        if len(checks) != declared:
            sys.exit(f"{engine} has {declared} declarations, but {len(checks)} were understood.")
        includes = [f"#include <{header}>" for header in ["stddef.h", "stdint.h", *headers]]
        subprocess.run(
            ["cc", "-fsyntax-only", f"-I{folder}", "-xc", "-"],
            input="\n".join(includes + checks),
            text=True,
            check=True,
        )
        print(f"{engine}: {len(checks)} declarations match the headers")


if __name__ == "__main__":
    main(sys.argv[1])
