"""Compares embeddings."""

from typing import Any

import numpy as np


def cosines(some: Any, others: Any) -> Any:
    """The cosine similarity of each row of one matrix to the same row of the other."""
    return (some * others).sum(1) / np.linalg.norm(some, axis=1) / np.linalg.norm(others, axis=1)
