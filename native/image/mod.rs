//! Decodes image files, and resizes images to the input of a network.
//!
//! A [`Decoder`] turns a file into a [`Picture`], and a [`Resizer`] turns that into a row of values.
//! A file that is damaged gives an [`Error::Image`], which the JVM reports as an invalid row.

mod decode;
mod jpeg;
mod orientation;
mod picture;
mod png;
mod resample;
mod resize;
mod webp;
mod weights;

use crate::error::{Error, Result};
use crate::memory::{Buffer, Claim};

pub use decode::Decoder;
pub use picture::{Colours, Header, Picture};
pub use resize::{Normalisation, Resizer, Scaling};
pub use weights::Filter;

/// Counts the memory that a third-party decoder is about to allocate towards the native limit. A
/// failed allocation inside the decoder would abort the process, so we first try one of that size.
fn reserve_decoder_memory(bytes: usize) -> Result<Claim> {
    drop(std::hint::black_box(Buffer::<u8>::zeroed(bytes)?));
    Claim::of(bytes as u128)
}

/// Joins `parts` in memory that counts towards the native limit.
fn concatenate(parts: [&[u8]; 2]) -> Result<Buffer<u8>> {
    let mut joined = Buffer::zeroed(parts[0].len() + parts[1].len())?;
    let (first, second) = joined.split_at_mut(parts[0].len());
    first.copy_from_slice(parts[0]);
    second.copy_from_slice(parts[1]);
    Ok(joined)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    let cause = cause.to_string();
    Error::Image(format!("it cannot be decoded, because it is damaged ({})", cause.trim_end()))
}

fn cut_short() -> Error {
    Error::Image("it cannot be decoded, because it is cut short; copy it again".into())
}
