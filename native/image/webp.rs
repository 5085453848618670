//! Decodes WebP. A file is a series of named *chunks*, and the decoder allocates whatever size one
//! declares, so we check them first.

use image::ImageFormat;

use super::decode::decode_as;
use super::{Picture, cut_short, damaged, orientation};
use crate::error::Result;

/// The bytes before the first chunk: `RIFF`, the file's length and `WEBP`.
const FILE_HEADER: usize = 12;
/// The bytes before a chunk's body: its name and its length.
const CHUNK_HEADER: usize = 8;
/// The bytes in an animation frame's body before its own chunks.
const FRAME_HEADER: usize = 16;

/// Returns the file's first image, or `None` if it uses a feature that the decoder lacks.
pub fn decode(file: &[u8]) -> Result<Option<Picture>> {
    let file = file.get(..CHUNK_HEADER + read_integer(file, 4, 4)?).ok_or_else(cut_short)?;
    let (mut exif, mut xmp) = (None, None);
    let mut canvas = [usize::MAX; 2];
    let mut scratch = 0;
    let mut at = FILE_HEADER;
    while at + CHUNK_HEADER <= file.len() {
        let length = read_integer(file, at + 4, 4)?;
        let body = file[at + CHUNK_HEADER..].get(..length).ok_or_else(cut_short)?;
        let mut skipped = length.next_multiple_of(2);
        let name = &file[at..at + 4];
        scratch = scratch_per_pixel(name).max(scratch);
        match name {
            b"VP8X" if at == FILE_HEADER => {
                canvas = [read_integer(body, 4, 3)? + 1, read_integer(body, 7, 3)? + 1];
            }
            b"VP8 " => {
                // The two highest bits of each side are a hint for scaling.
                let [width, height] =
                    [read_integer(body, 6, 2)? & 0x3fff, read_integer(body, 8, 2)? & 0x3fff];
                if width > canvas[0] || height > canvas[1] {
                    return Err(damaged("a frame is larger than its canvas"));
                }
            }
            // A frame of an animation holds chunks of its own.
            b"ANMF" => skipped = FRAME_HEADER,
            b"EXIF" => exif = Some(body),
            b"XMP " => xmp = Some(body),
            _ => {}
        }
        at += CHUNK_HEADER + skipped;
    }
    let picture = decode_as(ImageFormat::WebP, file, scratch)?;
    Ok(picture
        .map(|picture| Picture { orientation: orientation::from_metadata(exif, xmp), ..picture }))
}

/// The bytes per pixel that the decoder allocates for a file with this chunk.
fn scratch_per_pixel(chunk: &[u8]) -> usize {
    match chunk {
        // An animation needs a canvas and a frame, on top of what the frame's own chunks need.
        b"ANMF" => 14,
        // These are decoded as RGBA first.
        b"ALPH" => 7,
        b"VP8L" => 5,
        // A lossy image has a plane of luma, and two of chroma at a quarter of that size.
        _ => 2,
    }
}

/// Reads a little-endian integer of `length` bytes.
fn read_integer(bytes: &[u8], at: usize, length: usize) -> Result<usize> {
    let digits = bytes.get(at..at + length).ok_or_else(cut_short)?;
    Ok(digits.iter().rev().fold(0, |high, &low| high << 8 | usize::from(low)))
}
