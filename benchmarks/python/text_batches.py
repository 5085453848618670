"""Runs a text encoder that needs padded batches, as ONNX Runtime and OpenVINO do."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np


def padded(ids: list[list[int]], pad_id: int) -> tuple[Any, Any]:
    """The texts' token ids as one matrix, and the mask that is 1 where they are not padding."""
    lengths = np.array([len(text_ids) for text_ids in ids])
    mask = np.arange(lengths.max()) < lengths[:, None]
    matrix = np.full(mask.shape, pad_id, np.int64)
    matrix[mask] = np.concatenate(ids)
    return matrix, mask.astype(np.int64)


def mean_embeddings(
    ids: list[list[int]],
    batch_size: int,
    pad_id: int,
    encode: Callable[[Any, Any], Any],
    map_batches: Callable[..., Iterable[Any]] = map,
) -> Any:
    """Each text's mean token vector, scaled to length 1, which is a sentence model's embedding.

    Texts are batched in order of length, so that there is little padding. `encode` turns a batch's
    ids and mask into a vector for each token. `map_batches` may spread the batches over threads.
    """
    order = np.argsort([-len(text_ids) for text_ids in ids])

    def sum_tokens(start: int) -> Any:
        matrix, mask = padded([ids[row] for row in order[start : start + batch_size]], pad_id)
        return (mask[:, None].astype(np.float32) @ encode(matrix, mask))[:, 0]

    sums = np.concatenate(list(map_batches(sum_tokens, range(0, len(ids), batch_size))))
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True))[np.argsort(order)]
