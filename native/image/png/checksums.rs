//! Verifies the checksums of a PNG file: a CRC on each chunk, and an Adler-32 on the pixel data.

use crate::error::Result;
use crate::image::{cut_short, damaged};

const SIGNATURE_BYTES: usize = 8;

/// Ancillary chunks that have no effect on the pixels that we read, so their CRCs do not matter.
const HARMLESS_CHUNKS: [&[u8]; 16] = [
    b"bKGD", b"cHRM", b"cICP", b"gAMA", b"hIST", b"iCCP", b"iTXt", b"oFFs", b"pHYs", b"sBIT",
    b"sCAL", b"sPLT", b"sRGB", b"tEXt", b"tIME", b"zTXt",
];

/// The chunks of a file whose header, palette, transparency and orientation have the right CRCs.
pub struct Chunks<'a> {
    /// The file up to its end chunk, or up to the end of its last whole chunk if it has none.
    pub before_end: &'a [u8],
    /// The bodies of the IDAT chunks, which together are one zlib stream.
    pixel_data: Vec<&'a [u8]>,
    /// Whether the IDAT chunks have the right CRCs. If not, the Adler-32 may still clear the pixels.
    pub pixel_crcs_match: bool,
    pub is_animated: bool,
}

impl<'a> Chunks<'a> {
    pub fn verify(file: &'a [u8]) -> Result<Self> {
        let (mut pixel_data, mut pixel_crcs_match, mut is_animated) = (vec![], true, false);
        let mut at = SIGNATURE_BYTES;
        while let Some((name_and_body, crc)) = file.get(at..).and_then(split_chunk) {
            let (name, body) = name_and_body.split_at(4);
            let crc_matches = || crc32fast::hash(name_and_body) == crc;
            match name {
                b"IEND" => break,
                b"IDAT" => {
                    pixel_crcs_match &= crc_matches();
                    pixel_data.extend(Some(body).filter(|body| !body.is_empty()));
                }
                // After the pixels, only an orientation can still change the result.
                _ if HARMLESS_CHUNKS.contains(&name)
                    || !pixel_data.is_empty() && name != b"eXIf" => {}
                _ if !crc_matches() => {
                    let name = name.escape_ascii();
                    return Err(damaged(format!("the checksum of its {name} chunk is wrong")));
                }
                _ => is_animated |= matches!(name, b"acTL" | b"fcTL"),
            }
            at += name_and_body.len() + 8;
        }
        if pixel_data.is_empty() {
            return Err(cut_short());
        }
        Ok(Self { before_end: &file[..at], pixel_data, pixel_crcs_match, is_animated })
    }

    /// Inflates the pixel data to its end, which verifies the Adler-32 there, and keeps none of it.
    /// `max_bytes` bounds the work that a small file can cause.
    pub fn verify_adler32(&self, max_bytes: usize) -> Result<()> {
        // Deflate refers back to at most this much of its output.
        const WINDOW: usize = 32 << 10;
        let mut inflater = Box::new(fdeflate::Decompressor::new());
        let (mut output, mut filled, mut total) = (vec![0; 4 * WINDOW], 0, 0);
        for mut input in self.pixel_data.iter().copied() {
            loop {
                let (read, written) = inflater
                    .read(input, &mut output, filled, false)
                    .map_err(|cause| damaged(format!("its pixel data is corrupt: {cause:?}")))?;
                (input, filled, total) = (&input[read..], filled + written, total + written);
                if inflater.is_done() {
                    return Ok(());
                } else if total > max_bytes {
                    return Err(damaged("it has far more pixel data than pixels"));
                } else if filled == output.len() {
                    output.copy_within(filled - WINDOW.., 0);
                    filled = WINDOW;
                } else if input.is_empty() {
                    break;
                }
            }
        }
        Err(cut_short())
    }
}

/// Gives the name and the body of the chunk at the start of `bytes`, and its stored CRC.
fn split_chunk(bytes: &[u8]) -> Option<(&[u8], u32)> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (name_and_body, rest) = rest.split_at_checked(4 + u32::from_be_bytes(*length) as usize)?;
    Some((name_and_body, u32::from_be_bytes(*rest.first_chunk()?)))
}
