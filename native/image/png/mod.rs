//! Decodes PNG with the `png` crate, and refuses a file whose checksums show damage to its pixels.
//!
//! The `image` crate's wrapper of that decoder is not used, because it inflates colour profiles of
//! any size, and misses an orientation that follows the pixels.

mod checksums;

use std::io::{Cursor, ErrorKind};

use png::{
    BitDepth, ColorType, DecodeOptions, Decoder, DecodingError, Info, Limits, Transformations,
};

use self::checksums::Chunks;
use super::{
    Colours, Header, Picture, concatenate, cut_short, damaged, orientation, reserve_decoder_memory,
};
use crate::error::{Error, Result};

/// The decoder holds about this many rows while it undoes the filters.
const BUFFERED_ROWS: usize = 8;

/// A whole `IEND` chunk with its CRC, which replaces the file's own in case that is missing.
const END_CHUNK: &[u8] = b"\0\0\0\0IEND\xae\x42\x60\x82";

/// Where the header chunk holds the height.
const HEIGHT_BYTES: std::ops::Range<usize> = 20..24;

/// How the decoder's message ends when the pixel data runs out. It has no public error code.
const OUT_OF_DATA: &str = "does not have enough data for image.";

pub fn decode(file: &[u8]) -> Result<Picture> {
    let mut header_decoder = new_decoder(file);
    let info = header_decoder.read_header_info().map_err(to_error)?;
    let (height, width) = (info.height as usize, info.width as usize);
    let widest = Header { height, width, colours: Colours::Rgba, is_16_bit: true };
    widest.checked_pixel_count()?;
    let _memory = reserve_decoder_memory(BUFFERED_ROWS.min(height + 2) * widest.row_bytes())?;

    let chunks = Chunks::verify(file)?;
    let mut ended = concatenate([chunks.before_end, END_CHUNK])?;
    // The decoder stops at the last pixel, so it misses the Adler-32 if damage has made the data
    // longer. Told that there is one more row, it reads on to the checksum at no extra cost. The
    // uncommon kinds of file for which that does not work are inflated a second time.
    let reads_extra_row = chunks.pixel_crcs_match && !info.interlaced && !chunks.is_animated;
    if reads_extra_row {
        ended[HEIGHT_BYTES].copy_from_slice(&(info.height + 1).to_be_bytes());
    }

    let mut reader = new_decoder(&ended).read_info().map_err(to_error)?;
    let (colour_type, depth) = reader.output_color_type();
    let colours = match colour_type {
        ColorType::Grayscale => Colours::Grey,
        ColorType::GrayscaleAlpha => Colours::GreyAlpha,
        ColorType::Rgb => Colours::Rgb,
        ColorType::Rgba => Colours::Rgba,
        ColorType::Indexed => return Err(damaged("it lacks its palette")),
    };
    let header = Header { height, width, colours, is_16_bit: depth == BitDepth::Sixteen };
    let mut picture = Picture::blank(header)?;
    let is_verified = if reads_extra_row {
        for row in picture.bytes.chunks_mut(header.row_bytes()) {
            reader.read_row(row).map_err(to_error)?;
        }
        reader.next_row().is_err_and(|error| is_out_of_data(&error))
    } else {
        reader.next_frame(&mut picture.bytes).map_err(to_error)?;
        false
    };
    if !is_verified {
        // The bound leaves ample room for filter bytes, interlacing and a little surplus data.
        chunks.verify_adler32(2 * height * widest.row_bytes() + (1 << 20))?;
    }

    // This reads any metadata after the pixels. An error there does not spoil them.
    let _ = reader.finish();
    let info = reader.info();
    let exif = info.exif_metadata.as_deref().map(Vec::from).or_else(|| exif_in_text(info));
    let xmp = find_text(info, "XML:com.adobe.xmp");
    picture.orientation =
        orientation::from_metadata(exif.as_deref(), xmp.as_deref().map(str::as_bytes));
    Ok(picture)
}

fn new_decoder(file: &[u8]) -> Decoder<Cursor<&[u8]>> {
    let mut options = DecodeOptions::default();
    options.set_ignore_iccp_chunk(true);
    // `Chunks` checks the CRCs. The decoder would silently drop a damaged orientation.
    options.set_ignore_crc(true);
    options.set_ignore_adler32(false);
    let mut decoder = Decoder::new_with_options(Cursor::new(file), options);
    // Since no profile is inflated, the sizes of the file and of the image bound its memory.
    decoder.set_limits(Limits { bytes: usize::MAX });
    decoder.set_transformations(Transformations::EXPAND);
    decoder
}

/// ImageMagick writes EXIF into a text chunk, as three lines of heading and then hexadecimal digits.
fn exif_in_text(info: &Info) -> Option<Vec<u8>> {
    let digits: String = find_text(info, "Raw profile type exif")?.lines().skip(3).collect();
    let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// Looks for the keyword in all three kinds of text chunk.
fn find_text(info: &Info, keyword: &str) -> Option<String> {
    if let Some(chunk) = info.uncompressed_latin1_text.iter().find(|it| it.keyword == keyword) {
        return Some(chunk.text.clone());
    }
    // `decompress_text` limits the size of the text, which `get_text` alone does not.
    if let Some(chunk) = info.compressed_latin1_text.iter().find(|it| it.keyword == keyword) {
        let mut chunk = chunk.clone();
        return chunk.decompress_text().and_then(|()| chunk.get_text()).ok();
    }
    let mut chunk = info.utf8_text.iter().find(|it| it.keyword == keyword)?.clone();
    chunk.decompress_text().and_then(|()| chunk.get_text()).ok()
}

fn is_out_of_data(error: &DecodingError) -> bool {
    error.to_string().ends_with(OUT_OF_DATA)
}

fn to_error(error: DecodingError) -> Error {
    match error {
        DecodingError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof => cut_short(),
        _ if is_out_of_data(&error) => cut_short(),
        _ => damaged(error),
    }
}
