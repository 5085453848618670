//! The JNI exports through which the planner, in Scala, asks an engine (`native`, `mkl` or
//! `onednn`) what it can run.
//!
//! An [`Offer`] gives the terms on which an engine would run a layer. A [`Layout`] is an order of
//! the elements within one sample, such as channels-last.

use jni::objects::{JDoubleArray, JIntArray, JObjectArray, JString};
use jni::sys::{jint, jlong};

use super::arrays::read_options;
use super::process::isa_for;
use super::{count, exports};
use crate::engines::{self, Layout, Offer};
use crate::error::Error;
use crate::layers::Takes;

exports! {
    // The result is empty if the engine declines the layer.
    fn offer(
        env,
        engine: JString<'local>,
        precision: JString<'local>,
        kind: JString<'local>,
        option_names: JObjectArray<'local, JString<'local>>,
        option_values: JDoubleArray<'local>,
    ) -> JIntArray<'local> {
        let (engine, kind) = (engine.try_to_string(env)?, kind.try_to_string(env)?);
        let precision = precision.try_to_string(env)?;
        let has_bfloat16 = isa_for(&precision)?.pairs();
        let options = read_options(env, &option_names, &option_values)?
            .with("roundsProducts", has_bfloat16.into());
        let offer = match precision.as_str() {
            "double" => engines::offer::<f64>(&engine, &kind, &options)?,
            "bfloat16" | "int8" if !engines::named::<f32>(&engine)?.has_bfloat16() => None,
            "float" | "bfloat16" | "int8" => engines::offer::<f32>(&engine, &kind, &options)?,
            other => return Err(Error::Argument(format!(
                "there is no precision '{other}'; use float, double, bfloat16 or int8"
            ))),
        };
        let terms = Vec::from_iter(offer.into_iter().flat_map(|offer| terms(offer, has_bfloat16)));
        let array = JIntArray::new(env, terms.len())?;
        array.set_region(env, 0, &terms)?;
        Ok(array)
    }

    fn layout_name(env, engine: JString<'local>, layout: jint) -> JString<'local> {
        let engine = engines::named::<f32>(&engine.try_to_string(env)?)?;
        Ok(env.new_string(engine.describe(Layout(count(layout)?), 1, 1)?.0)?)
    }

    // This is the number of elements that one sample takes in the layout, padding included.
    fn row_size(env, engine: JString<'local>, layout: jint, channels: jint, pixels: jint) -> jlong {
        let engine = engines::named::<f32>(&engine.try_to_string(env)?)?;
        Ok(engine.describe(Layout(count(layout)?), count(channels)?, count(pixels)?)?.1 as jlong)
    }
}

/// An offer as numbers, in the order in which the planner's `Offer` reads them.
fn terms(Offer { layouts, needs }: Offer, has_bfloat16: bool) -> [jint; 10] {
    [
        layouts.input.0 as jint,
        layouts.output.0 as jint,
        needs.rereads_inputs.into(),
        needs.rereads_output.into(),
        needs.adds_gradient.into(),
        needs.overwrites_input.into(),
        needs.replays.into(),
        (needs.takes == Takes::DenseOrSparse).into(),
        (needs.offers_bfloat16 && has_bfloat16).into(),
        needs.offers_int8.into(),
    ]
}
