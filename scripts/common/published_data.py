"""The texts and images on which published (pretrained) models are checked and timed."""

import gzip
import io
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

# The colour photos that come with scikit-learn and scikit-image, by package and path.
PHOTOS = (
    ("sklearn", "datasets/images/china.jpg"),
    ("sklearn", "datasets/images/flower.jpg"),
    ("skimage", "data/astronaut.png"),
    ("skimage", "data/chelsea.png"),
    ("skimage", "data/coffee.png"),
    ("skimage", "data/motorcycle_left.png"),
    ("skimage", "data/rocket.jpg"),
)


def reviews(tables: Path) -> pd.DataFrame:
    """Customers' reviews of clothes, in a fixed random order. No text occurs twice."""
    names = {"Review Text": "text", "Rating": "stars", "Class Name": "garment"}
    rows = pd.read_parquet(tables / "reviews.parquet").rename(columns=names)[list(names.values())]
    shuffled = rows.dropna().sample(frac=1, random_state=0)
    return shuffled.drop_duplicates("text").reset_index(drop=True)


def titled_reviews(tables: Path) -> pd.DataFrame:
    """The reviews that have a title, in a fixed random order. Only titles occur twice."""
    names = {"Title": "title", "Review Text": "text"}
    rows = pd.read_parquet(tables / "reviews.parquet").rename(columns=names)[list(names.values())]
    return rows.dropna().sample(frac=1, random_state=0).drop_duplicates("text")


def encoded(image: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=90)
    return file.getvalue()


def photos(count: int) -> list[bytes]:
    """Distinct JPEG files of about 500 by 375 pixels, which are random crops of real photos."""
    sources = [
        ImageOps.fit(Image.open(str(resources.files(package) / path)).convert("RGB"), (800, 600))
        for package, path in PHOTOS
    ]
    random = np.random.default_rng(0)
    # A dictionary drops a crop that is drawn twice, and keeps the order.
    files: dict[bytes, None] = {}
    while len(files) < count:
        left, top, width, height = map(int, random.integers([0, 0, 420, 330], [220, 180, 580, 420]))
        crop = sources[len(files) % len(sources)].crop((left, top, left + width, top + height))
        files[encoded(crop, "JPEG")] = None
    return list(files)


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
