"""An image file is an invalid row if its pixels are damaged, and is read if they are whole."""

import contextlib
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin, TiffTags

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


@pytest.fixture(scope="module")
def mirrors(spark):
    return mirrors_by_mode(spark)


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


def page(mode, height, width):
    """Marks on paper, with a wide margin below. Optimised tables code a blank block as zeros."""
    marks = np.full((height, width), 255, np.uint8)
    random = np.random.default_rng(8)
    for y in range(0, height * 3 // 4, 24):
        for x in range(0, width, 40):
            marks[y : y + 8, x : x + 8] = random.integers(0, 256, (8, 8)) // random.integers(1, 9)
    return Image.fromarray(marks).convert(mode)


def test_a_whole_jpeg_that_ends_in_zero_bits_needs_no_end_marker_and_may_be_padded(spark):
    ways = [{}, {"progressive": True}, {"restart_marker_rows": 2}]
    # The widths vary where in its last byte a file's last block ends.
    images = [
        image
        for mode in ["L", "RGB"]
        for width in range(96, 224, 8)
        for image in [Image.new(mode, (width, 128), "grey"), page(mode, 128, width)]
    ]
    whole = [encoded(image, "JPEG", optimize=True, **way) for image in images for way in ways]
    whole = [file for file in whole if bytes(2) + b"\xff" in file[file.index(b"\xff\xda") :]]
    assert sum(file.endswith(b"\0\0\xff\xd9") for file in whole) > 40
    endings = [b"", b"\xff", bytes(1), bytes(99), bytes(99) + b"\xff\xd9", b"junk\xff\xd9"]
    files, expected = {}, {}
    for number, file in enumerate(whole):
        for at, ending in enumerate(endings):
            files[f"{number} {at}"] = file[:-2] + ending
            expected[f"{number} {at}"] = opened(file).convert("RGB").resize((9, 8), Image.BILINEAR)
    assert_close(seen(spark, mirror(spark, [3, 8, 9], resize="stretch"), files), expected, 1)


def test_a_jpeg_whose_later_blocks_were_left_as_zeros_is_invalid(spark):
    files = {}
    for kind, image in {"page": page("RGB", 192, 320), "photo": photo("RGB")}.items():
        for way in [{}, {"optimize": True}, {"progressive": True}]:
            file = files[f"{kind} {way}"] = encoded(image, "JPEG", **way)
            start = file.index(b"\xff\xda") + 20
            for at in range(start, (start + len(file)) // 2, 7):
                for end in [bytes(2), file[-2:]]:
                    files[f"{kind} {way} {at} {end}"] = file[:at].ljust(len(file) - 2, b"\0") + end
    read = survivors(spark, mirror(spark, [3, 8, 9], resize="stretch"), files)
    assert sorted(read) == sorted(name for name in files if name.endswith("}"))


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
