//! Exports that turn an image into a row's values.

use image::metadata::Orientation;
use jni::Env;
use jni::objects::{JByteArray, JDoubleArray, JFloatArray, JIntArray, JString};
use jni::sys::{jboolean, jint};

use super::arrays::{read_all, read_bytes};
use super::{count, exports};
use crate::error::{Error, Result, element_count, require};
use crate::image::{Colours, Decoder, Fitting, Framing, Header, Picture};
use crate::memory::Buffer;
use crate::simd::Isa;

exports! {
    fn fit_file(
        env,
        file: JByteArray<'local>,
        upright: jboolean,
        shape: JIntArray<'local>,
        crops: jboolean,
        values: JDoubleArray<'local>,
    ) -> JIntArray<'local> {
        let Some(picture) = decode(env, &file, upright)? else { return Ok(JIntArray::default()) };
        fit(env, &picture, &shape, crops, &values)
    }

    fn fit_pixels(
        env,
        pixels: JByteArray<'local>,
        height: jint,
        width: jint,
        layout: JString<'local>,
        orientation: jint,
        shape: JIntArray<'local>,
        crops: jboolean,
        values: JDoubleArray<'local>,
    ) -> JIntArray<'local> {
        let picture = of_pixels(env, &pixels, [height, width], &layout, orientation)?;
        fit(env, &picture, &shape, crops, &values)
    }

    fn frame_file(
        env,
        file: JByteArray<'local>,
        upright: jboolean,
        sizes: JIntArray<'local>,
        moments: JDoubleArray<'local>,
        block: JFloatArray<'local>,
        at: jint,
    ) -> jboolean {
        let Some(picture) = decode(env, &file, upright)? else { return Ok(false) };
        frame(env, picture, &sizes, &moments, (&block, at)).map(|()| true)
    }

    fn frame_pixels(
        env,
        pixels: JByteArray<'local>,
        height: jint,
        width: jint,
        layout: JString<'local>,
        orientation: jint,
        sizes: JIntArray<'local>,
        moments: JDoubleArray<'local>,
        block: JFloatArray<'local>,
        at: jint,
    ) -> () {
        let picture = of_pixels(env, &pixels, [height, width], &layout, orientation)?;
        frame(env, picture, &sizes, &moments, (&block, at))
    }
}

fn of_pixels(
    env: &mut Env,
    pixels: &JByteArray,
    [height, width]: [jint; 2],
    layout: &JString,
    orientation: jint,
) -> Result<Picture> {
    let (colours, deep) = match layout.try_to_string(env)?.as_str() {
        "grey" => (Colours::Grey, false),
        "bgr" => (Colours::Bgr, false),
        "bgra" => (Colours::Bgra, false),
        "rgba" => (Colours::Rgba, false),
        "rgba16" => (Colours::Rgba, true),
        other => return Err(Error::Argument(format!("there is no pixel layout '{other}'"))),
    };
    let header = Header { height: count(height)?, width: count(width)?, colours, deep };
    let needed = element_count(&[header.height, header.line_bytes()])?;
    require!(pixels.len(env)? == needed, "the image needs {needed} bytes");
    let mut picture = Picture::blank(header)?;
    read_bytes(env, pixels, &mut picture.bytes)?;
    let known = u8::try_from(orientation).ok().and_then(Orientation::from_exif);
    picture.orientation = known.unwrap_or(Orientation::NoTransforms);
    Ok(picture)
}

fn frame(
    env: &Env,
    picture: Picture,
    sizes: &JIntArray,
    moments: &JDoubleArray,
    (block, at): (&JFloatArray, jint),
) -> Result<()> {
    let sizes = read_all(env, sizes)?.into_iter().map(count).collect::<Result<Vec<_>>>()?;
    let framing = Framing::new(&sizes, &read_all(env, moments)?)?;
    Ok(block.set_region(env, at, &framing.apply(Isa::selected()?, picture)?)?)
}

fn decode(env: &Env, file: &JByteArray, upright: bool) -> Result<Option<Picture>> {
    // A file of another kind, such as a video, may be too large to copy.
    let mut signature = vec![0; Decoder::SIGNATURE_BYTES.min(file.len(env)?)];
    read_bytes(env, file, &mut signature)?;
    let Some(decoder) = Decoder::of(&signature) else { return Ok(None) };
    let mut bytes = Buffer::zeroed(file.len(env)?)?;
    read_bytes(env, file, &mut bytes)?;
    let mut picture = decoder.decode(&bytes)?;
    if let (Some(picture), false) = (&mut picture, upright) {
        picture.orientation = Orientation::NoTransforms;
    }
    Ok(picture)
}

fn fit<'local>(
    env: &mut Env<'local>,
    picture: &Picture,
    shape: &JIntArray,
    crops: bool,
    values: &JDoubleArray,
) -> Result<JIntArray<'local>> {
    let sizes = read_all(env, shape)?.into_iter().map(count).collect::<Result<Vec<_>>>()?;
    let [channels, height, width] = sizes[..] else {
        return Err(Error::Argument("an image's shape has three sizes".into()));
    };
    require!(element_count(&sizes)? == values.len(env)?, "the values do not have shape {sizes:?}");
    values.set_region(env, 0, &Fitting { channels, height, width, crops }.apply(picture)?)?;
    let size = JIntArray::new(env, 2)?;
    size.set_region(env, 0, &picture.upright_size().map(|side| side as jint))?;
    Ok(size)
}
