//! The JNI exports that decode an image and resize it into a row's values. `Native.scala` documents
//! their arguments.

use image::metadata::Orientation;
use jni::Env;
use jni::objects::{JByteArray, JDoubleArray, JFloatArray, JIntArray};
use jni::sys::{jboolean, jint};

use super::arrays::{read_all, read_bytes};
use super::{count, exports};
use crate::error::{Error, Result, element_count, require};
use crate::image::{Colours, Decoder, Filter, Header, Normalisation, Picture, Resizer, Scaling};
use crate::memory::Buffer;
use crate::simd::Isa;

exports! {
    fn resize_image(
        env,
        bytes: JByteArray<'local>,
        layout: JIntArray<'local>,
        applies_orientation: jboolean,
        shape: JIntArray<'local>,
        crops: jboolean,
        values: JDoubleArray<'local>,
    ) -> JIntArray<'local> {
        let shape @ [channels, height, width] = read_counts(env, &shape)?;
        require!(element_count(&shape)? == values.len(env)?, "the values lack the shape {shape:?}");
        let resizer = Resizer {
            size: [height, width],
            scaling: if crops { Scaling::Cover } else { Scaling::Stretch },
            filter: Filter::Bilinear,
            rounds_crop_to_even: false,
        };
        with_picture(env, &bytes, &layout, applies_orientation, |env, picture| {
            Ok(values.set_region(env, 0, &resizer.resize(Isa::selected()?, &picture, channels)?)?)
        })
    }

    fn resize_image_like_pillow(
        env,
        bytes: JByteArray<'local>,
        layout: JIntArray<'local>,
        applies_orientation: jboolean,
        settings: JIntArray<'local>,
        moments: JFloatArray<'local>,
        block: JFloatArray<'local>,
        offset: jint,
    ) -> JIntArray<'local> {
        let [height, width, scaled_height, scaled_width, keeps_aspect_ratio, bicubic, rounds] =
            read_counts(env, &settings)?;
        let resizer = Resizer {
            size: [height, width],
            scaling: match keeps_aspect_ratio {
                0 => Scaling::ToSize([scaled_height, scaled_width]),
                _ => Scaling::ToShorterSide(scaled_height),
            },
            filter: if bicubic == 0 { Filter::Bilinear } else { Filter::Bicubic },
            rounds_crop_to_even: rounds != 0,
        };
        let moments = read_all(env, &moments)?;
        let (&[means, deviations], []) = moments.as_chunks() else {
            return Err(Error::Argument("an image needs three means and three deviations".into()));
        };
        let normalisation = Normalisation { means, deviations };
        with_picture(env, &bytes, &layout, applies_orientation, |env, picture| {
            let values = resizer.resize_like_pillow(Isa::selected()?, picture, &normalisation)?;
            Ok(block.set_region(env, offset, &values)?)
        })
    }
}

/// Passes the image to `resize`, and returns its height and width before resizing. Returns null for
/// a file that the JVM must decode itself.
///
/// If `layout` is null, `bytes` is an encoded file. Otherwise it is raw pixels, and `layout` has
/// their height, width, pixel format and EXIF orientation.
fn with_picture<'local>(
    env: &mut Env<'local>,
    bytes: &JByteArray,
    layout: &JIntArray,
    applies_orientation: bool,
    resize: impl FnOnce(&Env, Picture) -> Result<()>,
) -> Result<JIntArray<'local>> {
    let picture = match layout.is_null() {
        true => decode_file(env, bytes)?,
        false => Some(copy_pixels(env, bytes, layout)?),
    };
    let Some(mut picture) = picture else { return Ok(JIntArray::default()) };
    if !applies_orientation {
        picture.orientation = Orientation::NoTransforms;
    }
    let size = JIntArray::new(env, 2)?;
    size.set_region(env, 0, &picture.upright_size().map(|side| side as jint))?;
    resize(env, picture)?;
    Ok(size)
}

/// Decodes an encoded file, or gives `None` if no decoder here can.
fn decode_file(env: &Env, file: &JByteArray) -> Result<Option<Picture>> {
    // The format is checked first, because a file such as a video may be too large to copy.
    let mut signature = vec![0; Decoder::SIGNATURE_BYTES.min(file.len(env)?)];
    read_bytes(env, file, &mut signature)?;
    let Some(decoder) = Decoder::for_signature(&signature) else { return Ok(None) };
    let mut bytes = Buffer::zeroed(file.len(env)?)?;
    read_bytes(env, file, &mut bytes)?;
    decoder.decode(&bytes)
}

/// Copies pixels that the JVM has decoded.
fn copy_pixels(env: &Env, pixels: &JByteArray, layout: &JIntArray) -> Result<Picture> {
    let [height, width, format, orientation] = read_counts(env, layout)?;
    // These are the numbers of `ImageData` in Scala.
    let (colours, is_16_bit) = match format {
        0 => (Colours::Grey, false),
        1 => (Colours::Bgr, false),
        2 => (Colours::Bgra, false),
        3 => (Colours::Rgba, false),
        4 => (Colours::Rgba, true),
        other => return Err(Error::Argument(format!("there is no pixel format {other}"))),
    };
    let header = Header { height, width, colours, is_16_bit };
    let needed = element_count(&[height, header.row_bytes()])?;
    require!(pixels.len(env)? == needed, "the image needs {needed} bytes");
    let mut picture = Picture::blank(header)?;
    read_bytes(env, pixels, &mut picture.bytes)?;
    let known = u8::try_from(orientation).ok().and_then(Orientation::from_exif);
    picture.orientation = known.unwrap_or(Orientation::NoTransforms);
    Ok(picture)
}

/// Reads exactly `N` numbers, none of them negative.
fn read_counts<const N: usize>(env: &Env, array: &JIntArray) -> Result<[usize; N]> {
    let counts = read_all(env, array)?.into_iter().map(count).collect::<Result<Vec<_>>>()?;
    counts.try_into().map_err(|_| Error::Argument(format!("an image's settings need {N} numbers")))
}
