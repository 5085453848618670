"""A network sees the pixels that Pillow reads. The files are made here, mostly by Pillow."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin, TiffImagePlugin

from firesteel import ml
from image_files import (
    HEIGHT,
    WIDTH,
    assert_close,
    chunk,
    encoded,
    mirror,
    mirrors_by_mode,
    opened,
    patched,
    photo,
    png,
    seen,
    turned,
)


def display_p3():
    """sRGB's profile with the primaries of a phone's screen."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, primary in primaries.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(65536 * part) for part in primary))
    return bytes(profile)


def jpegs():
    for mode in ["L", "RGB", "CMYK"]:
        for subsampling in ["4:4:4", "4:2:2", "4:2:0"]:
            for progressive in [False, True]:
                options = {"subsampling": subsampling, "progressive": progressive}
                yield f"{mode} {options}", encoded(photo(mode), "JPEG", **options)
    inks = encoded(photo("CMYK"), "JPEG")
    yield "YCCK", patched(inks, b"Adobe", 11, b"\2")
    yield "CMYK without Adobe's marker", patched(inks, b"Adobe", 0, b"Other")
    yield "stored as RGB", encoded(photo("RGB"), "JPEG", keep_rgb=True)
    yield "Display P3", encoded(photo("RGB"), "JPEG", icc_profile=display_p3())
    yield "restarts", encoded(photo("RGB"), "JPEG", restart_marker_blocks=3)
    yield "two frames", encoded(photo("RGB"), "MPO", save_all=True, append_images=[photo("L")])
    plain = encoded(photo("RGB"), "JPEG", quality=98)
    yield "a video after it", plain + b"\xff\xda" * 40
    yield "stray bytes", plain.replace(b"\xff\xdb", b"stray\xff\xdb", 1)


def pngs():
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]:
        yield mode, encoded(photo(mode), "PNG")
    yield "2-bit palette", encoded(photo("RGB").quantize(4), "PNG", bits=2)
    yield "palette with alpha", encoded(photo("RGBA").quantize(40), "PNG")
    yield "a clear colour", encoded(photo("RGB"), "PNG", transparency=photo("RGB").getpixel((3, 3)))
    yield "Display P3", encoded(photo("RGB"), "PNG", icc_profile=display_p3())
    yield "animated", encoded(photo("RGB"), "PNG", save_all=True, append_images=[photo("L")])
    noise = np.random.default_rng(2).integers(0, 256, (HEIGHT, 26), np.uint8)
    yield "4-bit grey", png(HEIGHT, WIDTH, 4, 0, noise)


def deep_pngs():
    for colours, bands in [(2, 3), (4, 2), (6, 4)]:
        noise = np.random.default_rng(3).integers(0, 256, (HEIGHT, 2 * bands * WIDTH), np.uint8)
        yield f"{bands} bands", png(HEIGHT, WIDTH, 16, colours, noise)


def webps():
    for mode in ["RGB", "RGBA"]:
        for lossless in [False, True]:
            yield f"{mode} {lossless=}", encoded(photo(mode), "WEBP", lossless=lossless)
    yield "Display P3", encoded(photo("RGB"), "WEBP", icc_profile=display_p3())
    yield "animated", encoded(photo("RGB"), "WEBP", save_all=True, append_images=[photo("L")])


def gifs():
    for mode in ["1", "L", "P"]:
        yield mode, encoded(photo(mode), "GIF", interlace=mode == "P")
    yield "a clear colour", encoded(photo("P"), "GIF", transparency=photo("P").getpixel((3, 3)))
    yield "animated", encoded(photo("P"), "GIF", save_all=True, append_images=[photo("L")])
    yield "a frame beyond its screen", patched(encoded(photo("P"), "GIF"), b"GIF", 6, b"\2\0\2\0")


def bmps():
    for mode in ["1", "L", "P", "RGB", "RGBA"]:
        yield mode, encoded(photo(mode), "BMP")


def tiffs():
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"]:
        for compression in ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"]:
            yield f"{mode} {compression}", encoded(photo(mode), "TIFF", compression=compression)
    for compression in ["group3", "group4", "tiff_ccitt"]:
        yield compression, encoded(photo("1"), "TIFF", compression=compression)
    yield "Display P3", encoded(photo("RGB"), "TIFF", icc_profile=display_p3())
    for mode in ["L", "RGB", "YCbCr", "CMYK"]:
        yield f"{mode} jpeg", encoded(photo(mode), "TIFF", compression="jpeg")


def ycbcr_tiffs():
    for compression in ["tiff_lzw", "packbits"]:
        yield compression, encoded(photo("YCbCr"), "TIFF", compression=compression)


@pytest.fixture(scope="module")
def mirrors(spark):
    return mirrors_by_mode(spark)


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
@pytest.mark.parametrize(
    ("kind", "tolerance"),
    [
        (jpegs, 0),
        (pngs, 0),
        # Pillow drops the low byte.
        (deep_pngs, 1),
        (webps, 0),
        (gifs, 0),
        (bmps, 0),
        (tiffs, 0),
        (ycbcr_tiffs, 1),
    ],
)
def test_files_have_pillows_pixels(spark, mirrors, kind, tolerance):
    files = dict(kind())
    for mode, model in mirrors.items():
        expected = {name: opened(file).convert(mode) for name, file in files.items()}
        # Pillow rounds its grey.
        assert_close(seen(spark, model, files), expected, tolerance + 0.51 * (mode == "L"))


def test_a_flat_colour_is_kept_in_inks_and_under_a_profile(spark, mirrors):
    flat = Image.new("RGB", (WIDTH, HEIGHT), (200, 100, 50))
    files = {
        "inks": encoded(flat.convert("CMYK"), "JPEG", quality=100),
        "phone": encoded(flat, "JPEG", quality=100, icc_profile=display_p3()),
    }
    assert_close(seen(spark, mirrors["RGB"], files), dict.fromkeys(files, flat), 0)


def test_16_bit_grey_keeps_its_range_and_its_steps(spark, mirrors):
    shades = np.random.default_rng(4).integers(0, 65536, (HEIGHT, WIDTH), np.uint16)
    files = {kind: encoded(Image.fromarray(shades), kind) for kind in ["PNG", "TIFF"]}
    assert_close(seen(spark, mirrors["L"], files), dict.fromkeys(files, shades / 257), 0)


def test_an_orientation_is_applied_unless_turned_off(spark, tmp_path):
    files = {
        f"{kind} {orientation}": encoded(photo("RGB"), kind, exif=turned(orientation))
        for kind in ["JPEG", "PNG", "WEBP", "TIFF"]
        for orientation in range(1, 10)
    }
    last = chunk(b"eXIf", turned(6).tobytes()[6:])
    files["after the pixels"] = png(HEIGHT, WIDTH, 8, 2, np.array(photo("RGB")), last)
    model = mirror(spark, [3, 20, 30], resize="stretch", applyExifOrientation=False)

    def stretched(image):
        return image.convert("RGB").resize((30, 20), Image.BILINEAR)

    # Pillow turns a TIFF as it opens it.
    stored = {name: photo("RGB") if "TIFF" in name else opened(files[name]) for name in files}
    assert_close(seen(spark, model, files), {name: stretched(stored[name]) for name in files}, 1)

    model.setApplyExifOrientation(True).save(str(tmp_path / "model"))
    model = ml.NetworkRegressionModel.load(str(tmp_path / "model"))
    upright = {name: ImageOps.exif_transpose(opened(file)) for name, file in files.items()}
    assert_close(seen(spark, model, files), {name: stretched(upright[name]) for name in files}, 1)


def test_an_orientation_in_xmp_counts_where_exif_has_none(spark):
    def with_xmp(kind, xmp, compressed=False, **options):
        if kind == "PNG":
            options["pnginfo"] = PngImagePlugin.PngInfo()
            options["pnginfo"].add_itxt("XML:com.adobe.xmp", xmp, zip=compressed)
        elif kind == "TIFF":
            options["tiffinfo"] = {TiffImagePlugin.XMP: xmp.encode()}
        return encoded(photo("RGB"), kind, xmp=xmp.encode(), **options)

    forms = ['<rdf:Description tiff:Orientation="{}"/>', "<tiff:Orientation>{}</tiff:Orientation>"]
    files = {
        f"{kind} {turn}": with_xmp(kind, forms[turn % 2].format(turn))
        for kind in ["JPEG", "PNG", "WEBP", "TIFF"]
        for turn in range(1, 10)
    }
    files["compressed"] = with_xmp("PNG", forms[0].format(6), compressed=True)
    for turn in [1, 3]:
        files[f"and EXIF {turn}"] = with_xmp("JPEG", forms[0].format(6), exif=turned(turn))
    profile = PngImagePlugin.PngInfo()
    profile.add_text(
        "Raw profile type exif", f"\nexif\n32\n{turned(8).tobytes().hex()}\n", zip=True
    )
    files["ImageMagick"] = encoded(photo("RGB"), "PNG", pnginfo=profile)

    upright = {name: ImageOps.exif_transpose(opened(file)) for name, file in files.items()}
    assert {upright[f"{kind} 6"].size for kind in ["JPEG", "PNG", "WEBP"]} == {(HEIGHT, WIDTH)}
    model = mirror(spark, [3, 20, 30], resize="stretch", applyExifOrientation=True)
    expected = {name: upright[name].resize((30, 20), Image.BILINEAR) for name in files}
    assert_close(seen(spark, model, files), expected, 1)


def test_the_upright_image_is_the_one_that_must_fit_or_is_cropped(spark):
    files = {str(turn): encoded(photo("RGB"), "PNG", exif=turned(turn)) for turn in range(1, 9)}
    upright = {name: ImageOps.exif_transpose(opened(file)) for name, file in files.items()}
    exact = mirror(spark, [3, WIDTH, HEIGHT], handleInvalid="skip")
    assert_close(seen(spark, exact, files), {name: upright[name] for name in "5678"}, 0)
    cropping = mirror(spark, [3, 12, 17], resize="crop")
    cropped = {name: ImageOps.fit(upright[name], (17, 12), Image.BILINEAR) for name in files}
    assert_close(seen(spark, cropping, files), cropped, 1)


def test_any_proportions_are_stretched_as_pillow_does(spark):
    sizes = [(1, 1), (1, 900), (900, 1), (300, 7), (7, 300), (401, 303)]
    images = {str(size): photo("RGB", *size) for size in sizes}
    files = {name: encoded(image, "PNG") for name, image in images.items()}
    expected = {name: image.resize((30, 20), Image.BILINEAR) for name, image in images.items()}
    assert_close(seen(spark, mirror(spark, [3, 20, 30], resize="stretch"), files), expected, 1)
