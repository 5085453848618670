"""A network sees the pixels that Pillow reads. The files are made here, mostly by Pillow."""

import contextlib
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin, TiffImagePlugin, TiffTags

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


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(height, width, bits, colours, lines, *later_chunks):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colours, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + line.tobytes() for line in lines)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + b"".join(later_chunks) + chunk(b"IEND", b"")


def patched(file, marker, offset, replacement):
    at = file.index(marker) + offset
    return file[:at] + replacement + file[at + len(replacement) :]


def retagged(tiff, **values):
    """With other values for tags that hold one each."""
    file = bytearray(tiff)
    (directory,) = struct.unpack_from("<I", file, 4)
    (entries,) = struct.unpack_from("<H", file, directory)
    for at in range(directory + 2, directory + 2 + 12 * entries, 12):
        name = TiffTags.lookup(*struct.unpack_from("<H", file, at)).name
        if name in values:
            struct.pack_into("<HII", file, at + 2, TiffTags.LONG, 1, values[name])
    return bytes(file)


def turned(orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif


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


@pytest.fixture(scope="module")
def mirrors(spark):
    return {mode: mirror(spark, [len(mode), HEIGHT, WIDTH]) for mode in ["L", "RGB", "RGBA"]}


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


def test_no_file_that_is_cut_short_is_scored(spark, mirrors):
    whole = {
        kind: encoded(photo("RGB"), kind) for kind in ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"]
    }
    whole["progressive"] = encoded(photo("RGB"), "JPEG", progressive=True)
    whole["lossless"] = encoded(photo("RGB"), "WEBP", lossless=True)
    whole["thumbnail"] = encoded(photo("RGB"), "JPEG", comment=encoded(photo("L", 8, 8), "JPEG"))
    cut = {
        f"{name} {percent}%": file[: len(file) * percent // 100]
        for name, file in whole.items()
        for percent in range(0, 99, 7)
    }
    skipping = mirrors["RGB"].copy().setHandleInvalid("skip")
    assert seen(spark, skipping, whole | cut).keys() == whole.keys()


def test_a_jpeg_needs_all_its_pixels_but_no_end_marker(spark, mirrors):
    ways = [{}, {"optimize": True}, {"progressive": True}, {"restart_marker_blocks": 2}]
    ways.append(ways[2] | ways[3])
    whole = [encoded(photo(mode), "JPEG", **way) for mode in ["L", "RGB"] for way in ways]
    files, expected = {}, {}
    for number, file in enumerate(whole):
        last_scan = len(file) - file.rindex(b"\xff\xda")
        for missing in [*range(1, 60), last_scan]:
            files[f"{number} less {missing}"] = file[:-missing]
        files[f"{number} unwritten"] = file[:-40] + bytes(40)
        expected |= {f"{number} less {missing}": opened(file).convert("RGB") for missing in [1, 2]}
    skipping = mirrors["RGB"].copy().setHandleInvalid("skip")
    assert_close(seen(spark, skipping, files), expected, 0)


def flipped(file, at, mask=0x10):
    return file[:at] + bytes([file[at] ^ mask]) + file[at + 1 :]


def flips(file, count, start=0, end=None):
    """Copies of the file, each with one byte between `start` and `end` changed."""
    random = np.random.default_rng(5)
    places = random.integers(start, end or len(file), count)
    return {str(at): flipped(file, at, int(random.integers(1, 256))) for at in places}


def with_right_crcs(file):
    chunks, at = [], 8
    while at < len(file):
        (length,) = struct.unpack_from(">I", file, at)
        chunks.append(chunk(file[at + 4 : at + 8], file[at + 8 : at + 8 + length]))
        at += 12 + length
    return file[:8] + b"".join(chunks)


def interlaced_png(image):
    pixels = np.array(image)
    # The first row and column of each of Adam7's passes, and its steps down and across.
    passes = ["0088", "0488", "4084", "0244", "2042", "0122", "1021"]
    lines = [
        line
        for y, x, dy, dx in (map(int, each) for each in passes)
        for line in pixels[y::dy, x::dx]
    ]
    return with_right_crcs(patched(png(HEIGHT, WIDTH, 8, 2, lines), b"IHDR", 16, b"\1"))


def survivors(spark, model, files):
    """The pixels of the files that are not invalid rows."""
    return seen(spark, model.copy().setHandleInvalid("skip"), files)


def test_a_png_with_a_changed_byte_is_invalid_or_has_its_own_pixels(spark, mirrors):
    originals = {
        "RGB": encoded(photo("RGB"), "PNG"),
        "palette": encoded(photo("RGBA").quantize(40), "PNG", exif=turned(3)),
        "interlaced": interlaced_png(photo("RGB")),
        "animated": encoded(photo("RGB"), "PNG", save_all=True, append_images=[photo("L")]),
    }
    for kind, file in originals.items():
        pixel_data = file.index(b"IDAT") + 4
        (length,) = struct.unpack_from(">I", file, pixel_data - 8)
        # With the CRCs computed after the damage, only the Adler-32 shows it.
        rewritten = flips(file, 300, pixel_data, pixel_data + length)
        files = {f"{at} rewritten": with_right_crcs(damaged) for at, damaged in rewritten.items()}
        files |= {"whole": file} | flips(file, 200) | flips(file, 100, end=pixel_data)
        read = survivors(spark, mirrors["RGBA"], files)
        assert "whole" in read, kind
        assert_close(
            read, dict.fromkeys(read, ImageOps.exif_transpose(opened(file)).convert("RGBA")), 0
        )


def test_a_file_with_whole_pixels_is_read_despite_other_faults(spark, mirrors):
    lines, comment = np.array(photo("RGB")), chunk(b"tEXt", b"Comment\0holiday")
    plain, commented = png(HEIGHT, WIDTH, 8, 2, lines), png(HEIGHT, WIDTH, 8, 2, lines, comment)
    pngs = {
        "no IEND": plain[:-12],
        "half an IEND": plain[:-5],
        "wrong CRC of IEND": flipped(plain, len(plain) - 1),
        "wrong CRC of IDAT": flipped(plain, len(plain) - 13),
        "a damaged comment": flipped(commented, commented.index(b"holiday")),
        "a row too many": png(HEIGHT, WIDTH, 8, 2, [*lines, lines[0], lines[0]]),
    }
    files = pngs | {
        f"{kind} with bytes after it": encoded(photo("RGB"), kind) + b"trailing bytes"
        for kind in ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"]
    }
    files["GIF without its trailer"] = encoded(photo("RGB"), "GIF")[:-1]
    for progressive in [False, True]:
        jpeg = encoded(photo("RGB"), "JPEG", progressive=progressive)
        for padding in [bytes(99), b"\xff" * 30, b"bytes that a camera left before the end"]:
            files[f"{progressive=} {padding[:5]}"] = jpeg[:-2] + padding + jpeg[-2:]
    # A frame of a video leaves out the standard Huffman tables.
    jpeg = encoded(photo("RGB"), "JPEG")
    frame = jpeg[: jpeg.index(b"\xff\xc4")] + jpeg[jpeg.index(b"\xff\xda") :]
    files["video frame"] = patched(frame, b"JFIF", 0, b"AVI1")
    expected = {name: opened(file).convert("RGB") for name, file in files.items()}
    assert_close(seen(spark, mirrors["RGB"], files), expected, 0)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("restart_rows", [0, 1])
def test_a_damaged_jpeg_is_invalid_where_pillow_would_paint_other_pixels(
    spark, progressive, restart_rows
):
    options = {"progressive": progressive, "restart_marker_rows": restart_rows, "quality": 95}
    file = encoded(photo("RGB"), "JPEG", **options)
    scan = file.rindex(b"\xff\xda") + 14
    faults = {}
    for at in np.random.default_rng(6).integers(scan, len(file) - 12, 40):
        faults[f"ends at {at}"] = file[:at] + file[-2:]
        faults[f"a marker at {at}"] = file[:at] + b"\xff\xd5" + file[at + 2 :]
        # No Huffman code consists of ones alone.
        faults[f"a bad code at {at}"] = file[:at] + b"\xff\0" * 16 + file[at:]
    # This has more blocks than its header says, as a file has once damage has split a block.
    faults["too long"] = patched(file, b"\xff\xc2" if progressive else b"\xff\xc0", 7, b"\0\x20")
    model = mirror(spark, [3, HEIGHT, WIDTH], resize="stretch")
    read = survivors(spark, model, {"whole": file} | faults)
    # Bytes that are inserted just before a marker leave the pixels whole.
    assert "whole" in read and all("bad code" in name for name in read.keys() - {"whole"})
    assert_close(read, dict.fromkeys(read, opened(file)), 0)


def test_a_changed_byte_in_a_jpeg_never_shifts_the_rest_of_the_picture(spark):
    """A change to the bits of one value leaves a valid file. A lost or an added block does not."""
    image = Image.fromarray(np.random.default_rng(7).integers(64, 192, (64, 64), np.uint8))
    file = encoded(image, "JPEG")
    files = flips(file, 400, file.index(b"\xff\xda") + 10, len(file) - 400)
    read = survivors(spark, mirror(spark, [1, 64, 64]), files)

    def last_block_has_moved(pixels):
        # The brightness of a block is stored as a difference, so it may change all the same.
        blocks = [np.array(each, float).reshape(64, 64)[-8:, -8:] for each in (pixels, image)]
        return (
            blocks[0].std() > 10 and np.corrcoef(blocks[0].ravel(), blocks[1].ravel())[0, 1] < 0.5
        )

    assert [name for name, pixels in read.items() if last_block_has_moved(pixels)] == []
    painted = []
    for name in files.keys() - read.keys():
        with contextlib.suppress(OSError):
            painted.append(last_block_has_moved(opened(files[name])))
    assert sum(painted) > 20


def test_a_tiff_with_damaged_strips_is_invalid(spark, mirrors):
    files, whole = {}, {}
    for compression in ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg", "group4"]:
        image = photo("1" if compression == "group4" else "RGB")
        file = encoded(image, "TIFF", compression=compression)
        tags = opened(file).tag_v2
        ((start,), (length,)) = (
            tags[TiffImagePlugin.STRIPOFFSETS],
            tags[TiffImagePlugin.STRIPBYTECOUNTS],
        )
        files[f"{compression} short"] = retagged(file, StripByteCounts=length // 2)
        if compression == "tiff_adobe_deflate":
            files |= flips(file, 100, start + 2, start + length - 5)
        whole[compression] = file
        whole[f"{compression} in strips"] = encoded(
            image, "TIFF", compression=compression, strip_size=2500
        )
    assert survivors(spark, mirrors["RGB"], whole | files).keys() == whole.keys()


def refused():
    small = photo("RGB")
    yield encoded(small, "AVIF"), "format AVIF.*convert it to JPEG or PNG"
    yield b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), "format HEIC.*convert it"
    yield encoded(small, "JPEG2000"), "format JPEG 2000"
    yield encoded(small, "WEBP")[:-99], "cut short"
    palette = encoded(photo("P"), "PNG")
    yield flipped(palette, palette.index(b"PLTE") + 9), "checksum of its PLTE chunk is wrong"
    jpeg = encoded(small, "JPEG")
    yield jpeg[:-200] + jpeg[-2:], "compressed data ends before its pixels do"
    tiff = encoded(small, "TIFF", compression="tiff_adobe_deflate")
    yield retagged(tiff, StripByteCounts=2**31 - 1), "cannot be decoded"
    side = 9000
    bombs = [
        png(side, side, 1, 0, np.zeros((side, side // 8), np.uint8)),
        patched(encoded(small, "JPEG"), b"\xff\xc0", 5, struct.pack(">HH", side, side)),
        patched(encoded(small, "WEBP"), b"\x9d\x01\x2a", 3, struct.pack("<HH", side, side)),
        patched(encoded(small, "GIF"), b"GIF", 6, struct.pack("<HH", side, side)),
        patched(encoded(small, "BMP"), b"BM", 18, struct.pack("<II", side, side)),
        retagged(tiff, ImageWidth=side, ImageLength=side),
    ]
    yield from ((bomb, "9000x9000 pixels, and the limit is") for bomb in bombs)
    framed = encoded(photo("RGBA"), "WEBP")
    yield patched(framed, b"\x9d\x01\x2a", 3, struct.pack("<HH", side, side)), "than its canvas"


def test_what_cannot_be_read_is_named_with_its_cause(spark, mirrors):
    for file, cause in refused():
        with pytest.raises(Exception, match=f"'holiday' is invalid: .*{cause}"):
            seen(spark, mirrors["RGB"], {"holiday": file})
