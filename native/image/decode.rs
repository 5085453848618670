//! Chooses the decoder for a file by its first bytes. Every decoder gives the stored pixel values,
//! and ignores colour profiles and gamma, as Pillow does.

use std::io::{Cursor, ErrorKind};
use std::panic::catch_unwind;

use image::{ColorType, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use super::{
    Colours, Header, Picture, cut_short, damaged, jpeg, png, reserve_decoder_memory, webp,
};
use crate::error::{Error, Result};

/// The function that decodes one file format.
pub struct Decoder(fn(&[u8]) -> Result<Option<Picture>>);

impl Decoder {
    /// This many bytes at the start of a file are enough to tell its format.
    pub const SIGNATURE_BYTES: usize = 12;

    /// Returns `None` for a format that this library does not decode.
    pub fn for_signature(signature: &[u8]) -> Option<Self> {
        Some(Self(match image::guess_format(signature).ok()? {
            ImageFormat::Jpeg => |file| jpeg::decode(file).map(Some),
            ImageFormat::Png => |file| png::decode(file).map(Some),
            ImageFormat::WebP => webp::decode,
            // The decoder may hold a frame in RGBA, and also as palette indices.
            ImageFormat::Gif => |file| decode_as(ImageFormat::Gif, file, 5),
            ImageFormat::Bmp => |file| decode_as(ImageFormat::Bmp, file, 0),
            _ => return None,
        }))
    }

    /// Returns the file's first image, or `None` if it uses a feature that the decoder lacks.
    pub fn decode(&self, file: &[u8]) -> Result<Option<Picture>> {
        // Only a damaged file makes a decoder panic, so that is an invalid row and not a crash.
        catch_unwind(|| self.0(file)).unwrap_or_else(|_| Err(damaged("its decoder gave up")))
    }
}

/// Decodes a format with 8-bit samples through the `image` crate, whose decoder allocates
/// `scratch_per_pixel` bytes for its own use.
pub(super) fn decode_as(
    format: ImageFormat,
    file: &[u8],
    scratch_per_pixel: usize,
) -> Result<Option<Picture>> {
    let mut decoder = match ImageReader::with_format(Cursor::new(file), format).into_decoder() {
        Err(ImageError::Unsupported(_)) => return Ok(None),
        opened => opened.map_err(to_error)?,
    };
    let colours = match decoder.color_type() {
        ColorType::L8 => Colours::Grey,
        ColorType::Rgb8 => Colours::Rgb,
        ColorType::Rgba8 => Colours::Rgba,
        _ => return Ok(None),
    };
    let (width, height) = decoder.dimensions();
    let header =
        Header { height: height as usize, width: width as usize, colours, is_16_bit: false };
    let scratch = header.checked_pixel_count()? * scratch_per_pixel;
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(scratch as u64);
    decoder.set_limits(limits).map_err(to_error)?;

    let mut picture = Picture::blank(header)?;
    let _memory = reserve_decoder_memory(scratch)?;
    match decoder.read_image(&mut picture.bytes) {
        // This happens for a GIF whose frame is larger than the image, which the JDK can decode.
        Err(ImageError::Limits(_)) => Ok(None),
        read => read.map(|()| Some(picture)).map_err(to_error),
    }
}

fn to_error(error: ImageError) -> Error {
    match error {
        ImageError::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof => cut_short(),
        other => damaged(other),
    }
}
