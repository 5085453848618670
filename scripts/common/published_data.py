"""The texts and images on which published (pretrained) models are checked and timed."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_sample_images


def reviews(tables: Path) -> pd.DataFrame:
    """Customers' reviews of clothes, in a fixed random order."""
    names = {"Review Text": "text", "Rating": "stars", "Class Name": "garment"}
    rows = pd.read_parquet(tables / "reviews.parquet").rename(columns=names)[list(names.values())]
    return rows.dropna().sample(frac=1, random_state=0).reset_index(drop=True)


def encoded(image: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=90)
    return file.getvalue()


def photos(count: int) -> list[bytes]:
    """JPEG files of about 500 by 375 pixels, cut from scikit-learn's two photos."""
    random, files = np.random.default_rng(0), []
    sources = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    for at in range(count):
        # The two lists are the lower and the upper bounds of these four numbers.
        left, top, width, height = map(int, random.integers([0, 0, 420, 330], [60, 20, 580, 405]))
        files.append(encoded(sources[at % 2].crop((left, top, left + width, top + height)), "JPEG"))
    return files


def idx_values(folder: Path, pattern: str, header: int) -> np.ndarray:
    """The bytes of a gzipped IDX file, after its header."""
    return np.frombuffer(
        gzip.decompress(next(folder.glob(pattern)).read_bytes()), np.uint8, offset=header
    )


def garments(fashion_mnist: Path, count: int) -> pd.DataFrame:
    """Fashion-MNIST's first images as PNG files, with string labels."""
    # IDX's header has 16 bytes for images, and 8 for labels.
    pixels = idx_values(fashion_mnist, "train-images*", 16).reshape(-1, 28, 28)[:count]
    labels = [f"kind {item}" for item in idx_values(fashion_mnist, "train-labels*", 8)[:count]]
    return pd.DataFrame(
        {"content": [encoded(Image.fromarray(item), "PNG") for item in pixels], "label": labels}
    )
