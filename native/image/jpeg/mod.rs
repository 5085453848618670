//! Decodes JPEG with `zune-jpeg`, and refuses a file whose compressed data is damaged.
//!
//! JPEG has no checksum, and decoders carry on through damage and paint whatever results. Most
//! damage still breaks the structure of the data, which [`scans::verify`] checks in a separate pass.
//! An ordinary baseline file is spared that pass, because the decoder's strict mode notices the same
//! faults while it decodes.

mod huffman;
mod reader;
mod scans;

use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use self::reader::WatchedReader;
use super::{
    Colours, Header, Picture, concatenate, cut_short, orientation, reserve_decoder_memory,
};
use crate::error::{Error, Result};

const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];

pub fn decode(file: &[u8]) -> Result<Picture> {
    let jpeg = Jpeg::open(file)?;
    let (header, components) = (jpeg.header, jpeg.components);
    // In a progressive file, even strict mode overlooks a scan that ends early.
    if !jpeg.has_several_scans() {
        match jpeg.decode(true) {
            Ok(Decoded { picture, skipped_data: false }) => return Ok(picture),
            // This may be damage, or something harmless such as padding or a missing end marker.
            Ok(_) | Err(Error::Image(_)) => {}
            Err(other) => return Err(other),
        }
    }
    let end_of_pixels = {
        let _memory = reserve_decoder_memory(scans::memory_needed(file, header, components))?;
        scans::verify(file)?
    };
    let ended = concatenate([&file[..end_of_pixels.unwrap_or(file.len())], &END_OF_IMAGE])?;
    // For the rare kinds of JPEG that cannot be verified, strict mode has the last word.
    Ok(Jpeg::open(&ended)?.decode(end_of_pixels.is_none())?.picture)
}

/// A file whose headers have been read.
struct Jpeg<'a> {
    decoder: JpegDecoder<WatchedReader<'a>>,
    header: Header,
    components: usize,
}

struct Decoded {
    picture: Picture,
    /// Whether some compressed data was left over when the last pixel had been decoded.
    skipped_data: bool,
}

impl<'a> Jpeg<'a> {
    fn open(file: &'a [u8]) -> Result<Self> {
        // The headers are never read strictly, because stray bytes between them do no harm.
        let mut decoder = JpegDecoder::new_with_options(WatchedReader::new(file), options(false));
        decoder.decode_headers().map_err(to_error)?;
        let (width, height) = decoder.dimensions().expect("the headers were read");
        let components =
            decoder.input_colorspace().expect("the headers were read").num_components();
        let colours = if components == 1 { Colours::Grey } else { Colours::Rgb };
        let header = Header { height, width, colours, is_16_bit: false };
        header.checked_pixel_count()?;
        Ok(Self { decoder, header, components })
    }

    /// Whether the pixels come in several passes, as in a progressive file. The decoder then holds
    /// all coefficients at once.
    fn has_several_scans(&self) -> bool {
        self.decoder.buffers_all_coefficients() == Some(true)
    }

    fn decode(self, is_strict: bool) -> Result<Decoded> {
        let buffered_planes = if self.has_several_scans() { self.components } else { 0 };
        let Self { mut decoder, header, components } = self;
        let mut picture = Picture::blank(header)?;
        let (exif, xmp) = (decoder.exif().map(Vec::as_slice), decoder.xmp().map(Vec::as_slice));
        picture.orientation = orientation::from_metadata(exif, xmp);

        let coefficients = buffered_planes * header.height * header.width;
        let _memory = reserve_decoder_memory(coefficients * size_of::<i16>())?;
        let colours = if components == 1 { ColorSpace::Luma } else { ColorSpace::RGB };
        decoder.set_options(options(is_strict).jpeg_set_out_colorspace(colours));
        decoder.decode_into(&mut picture.bytes).map_err(to_error)?;
        Ok(Decoded { picture, skipped_data: decoder.into_inner().skipped_data })
    }
}

/// The decoder's options, without its limits on size, since [`Header`] has our own.
fn options(is_strict: bool) -> DecoderOptions {
    DecoderOptions::default()
        .set_strict_mode(is_strict)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX)
}

fn to_error(error: DecodeErrors) -> Error {
    match error {
        DecodeErrors::FormatStatic(cause) if cause.starts_with("Could not allocate") => {
            Error::State(format!("{cause}; raise spark.executor.memoryOverhead"))
        }
        _ if error.is_recoverable_eof() => cut_short(),
        _ => Error::Image(format!("it cannot be decoded ({})", error.to_string().trim_end())),
    }
}
