"""Embeds texts or JPEG files with OpenVINO, in the fastest way that we have found.

It does not import PyTorch, which would add to the memory of a Spark worker that runs it.
"""

import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from PIL import Image
from tokenizers import Tokenizer

from text_batches import mean_embeddings

# Small batches of similar length have little padding, and their activations stay in the cache.
TEXT_BATCH = 4


def central_box(sides: tuple[int, int], shorter_side: int, size: int) -> Any:
    """The part of an image that timm keeps, after it resizes the shorter side and crops to `size`.

    Resizing only that part gives the same pixels sooner.
    """
    starts, ends = [], []
    for side in sides:
        resized = shorter_side * side // min(sides)
        start = round((resized - size) / 2)
        starts.append(start * side / resized)
        ends.append((start + size) * side / resized)
    return (*starts, *ends)


def pixels(file: bytes, settings: dict[str, Any]) -> Any:
    """Decodes and resizes an image into a batch of one, as bytes. The model normalises them."""
    image: Image.Image = Image.open(io.BytesIO(file))
    image = image if image.mode == "RGB" else image.convert("RGB")
    size, shorter_side = settings["size"], settings["shorter_side"]
    box = central_box(image.size, shorter_side, size) if shorter_side else None
    return np.array(image.resize((size, size), settings["resample"], box))[None]


class OpenVinoPeer:
    """Runs a folder that openvino_models.py wrote. Each thread has its own stream and request.

    The precision is "float", "int8", or "default", which is bfloat16 if the CPU has that.
    """

    def __init__(self, folder: Path, precision: str, threads: int) -> None:
        config: dict[str, Any] = {"NUM_STREAMS": threads, "INFERENCE_NUM_THREADS": threads}
        if precision == "float":
            config["INFERENCE_PRECISION_HINT"] = "f32"
        if threads == 1:
            # Each of Spark's Python workers would otherwise pin itself to the same core.
            config["ENABLE_CPU_PINNING"] = False
        file = folder / ("int8.xml" if precision == "int8" else "float.xml")
        self.model = openvino.Core().compile_model(file, "CPU", config)
        self.settings = json.loads((folder / "settings.json").read_text())
        tokenizer = folder / "tokenizer.json"
        self.tokenizer = Tokenizer.from_file(str(tokenizer)) if tokenizer.exists() else None
        self.map = ThreadPoolExecutor(threads).map if threads > 1 else map
        self.of_thread = threading.local()
        self.starting = threading.Lock()

    def __call__(self, inputs: list[Any]) -> Any:
        """A matrix with the embedding of each input."""
        if self.tokenizer is None:
            return np.concatenate(list(self.map(self.embed_image, inputs)))
        ids = [tokens.ids for tokens in self.tokenizer.encode_batch_fast(inputs)]
        return mean_embeddings(ids, TEXT_BATCH, self.settings["pad_id"], self.infer, self.map)

    def embed_image(self, file: bytes) -> Any:
        return self.infer(pixels(file, self.settings))

    def infer(self, *inputs: Any) -> Any:
        """The model's output, from this thread's own request."""
        if hasattr(self.of_thread, "request"):
            return self.of_thread.request.infer(inputs, share_inputs=True)[0]
        # A stream's first run may prepare state that the streams share, so those runs take turns.
        with self.starting:
            self.of_thread.request = self.model.create_infer_request()
            return self.infer(*inputs)
