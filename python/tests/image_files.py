"""Makes image files for tests, and shows which pixels a network sees in them."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from firesteel import ml, nn

# Odd, and no multiple of a JPEG's blocks.
HEIGHT, WIDTH = 37, 51
ORIENTATION = 0x0112


def photo(mode, height=HEIGHT, width=WIDTH):
    """Slopes of colour, with a sharp edge and some noise."""
    y, x = np.mgrid[:height, :width]
    planes = np.dstack([5 * x, 6 * y, 255 - 3 * x - 2 * y, 40 + 4 * x])
    planes[y > x, :3] = 255 - planes[y > x, :3]
    noisy = planes + np.random.default_rng(1).integers(-9, 10, planes.shape)
    samples = noisy.clip(0, 255).astype(np.uint8)
    if mode == "CMYK":
        return Image.frombytes("CMYK", (width, height), samples.tobytes())
    image = Image.fromarray(samples)
    return (image if "A" in mode else image.convert("RGB")).convert(mode)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(height, width, bits, colours, lines, *later_chunks):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colours, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + line.tobytes() for line in lines)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + b"".join(later_chunks) + chunk(b"IEND", b"")


def patched(file, marker, offset, replacement):
    at = file.index(marker) + offset
    return file[:at] + replacement + file[at + len(replacement) :]


def turned(orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif


def table(spark, files):
    return spark.createDataFrame(list(files.items()), "path string, content binary").coalesce(1)


def mirror(spark, shape, **params):
    """A model whose prediction is its input."""
    blank = table(spark, {"blank": encoded(Image.new("L", (shape[2], shape[1])), "PNG")})
    columns = {"featuresCol": "content", "labelCol": "content"}
    estimator = ml.NetworkRegressor(
        network=nn.Flatten(), inputShape=shape, maxIter=0, **columns, **params
    )
    return estimator.fit(blank)


def mirrors_by_mode(spark):
    """A mirror of a photo's size for each of Pillow's modes."""
    return {mode: mirror(spark, [len(mode), HEIGHT, WIDTH]) for mode in ["L", "RGB", "RGBA"]}


def seen(spark, model, files):
    """Each file's pixels, from 0 to 255."""
    rows = model.transform(table(spark, files)).select("path", "prediction").collect()
    shape = model.getInputShape()
    return {name: 255 * np.reshape(values, shape).transpose(1, 2, 0) for name, values in rows}


def assert_close(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    errors = {name: np.abs(actual[name] - np.atleast_3d(expected[name])).max() for name in actual}
    assert {name: error for name, error in errors.items() if error > tolerance + 1e-3} == {}


def opened(file):
    return Image.open(io.BytesIO(file))
