"""Fails unless a file has the given SHA-256 digest.

Usage: check_sha256.py FILE DIGEST
"""

import hashlib
import sys
from pathlib import Path

if __name__ == "__main__":
    file, expected = sys.argv[1:]
    actual = hashlib.sha256(Path(file).read_bytes()).hexdigest()
    if actual != expected:
        sys.exit(f"{file} has SHA-256 {actual}, not {expected}. Download it again.")
