"""Loads a peer in one of Spark's Python workers, for predict_batch_udf."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any


# The cache lets UDFs of different batch sizes share one copy of the model.
@cache
def load_peer(library: str, name: str, openvino_folder: str) -> Callable[[Any], Any]:
    """A function from texts or image files to their embeddings, which runs on one thread."""
    if library == "openvino":
        from openvino_peer import OpenVinoPeer

        peer = OpenVinoPeer(Path(openvino_folder), "default", threads=1)
        return lambda inputs: peer(list(inputs))

    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(1)
    model = SentenceTransformer(name, device="cpu")
    return lambda texts: model.encode(list(texts), batch_size=16)
