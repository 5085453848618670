//! The engine `onednn`: layers on oneDNN, in single precision only.
//!
//! A convolution lets the library choose its layouts (memory formats, such as `nChw8c`), and most
//! other layers keep the layout of their input. A *primitive* is a kernel that oneDNN compiles for
//! fixed sizes, so the first pass with each batch size creates one.

mod api;
mod batch_norm;
mod joins;
mod memory;
mod primitive;
mod product;
mod runtime;
mod unary;
mod weighted;

use memory::Image;
pub use runtime::OneDnn;

use super::{Engine, Layout, Layouts};
use crate::error::{Error, Result, require};
use crate::layers::{Declaration, Layer, Needs, Options};
use crate::simd::{Activation, Real};

impl<T: Real> Engine<T> for OneDnn {
    fn needs(&self, kind: &str, options: &Options) -> Result<Option<Needs>> {
        // This engine runs only `f32`, and no activation but ReLU.
        let activation_is_supported =
            matches!(options.activation(), Activation::Identity | Activation::Relu);
        if size_of::<T>() != 4 || !activation_is_supported {
            return Ok(None);
        }
        Ok(match kind {
            "conv" | "linear" => Some(weighted::Weighted::<T>::needs(options)),
            "batchNorm" => Some(batch_norm::BatchNorm::needs(options)),
            "concat" | "sum" if options.size("inputs")? > joins::MAX_INPUTS => None,
            "concat" | "sum" | "reorder" => Some(joins::Join::needs(options)),
            _ => unary::Function::new(kind, options)?.map(unary::Function::needs),
        })
    }

    fn layouts(&self, kind: &str, options: &Options, _: Needs) -> Result<Option<Layouts>> {
        // The library's row-major kernels are its slowest.
        let layout = match Layout::of_input(options)? {
            Layout::ROW_MAJOR => Layout::CHANNELS_LAST,
            other => other,
        };
        Ok(match kind {
            "conv" => product::conv_layouts(Self::loaded()?, options)?
                .map(|[input, output]| Layouts { input, output }),
            "linear" => Some(Layouts::both(Layout::ROW_MAJOR)),
            "concat" => Some(Layouts::both(joins::concat_layout(options, layout)?)),
            // A reorder is never offered, because its caller names both layouts.
            "reorder" => None,
            _ => Some(Layouts::both(layout)),
        })
    }

    fn create(&self, kind: &str, options: &Options) -> Result<Box<dyn Layer<T>>> {
        require!(size_of::<T>() == 4, "onednn computes in float only");
        let library = Self::loaded()?;
        Ok(match kind {
            "conv" | "linear" => Box::new(weighted::Weighted::new(library, kind, options)?),
            "batchNorm" => Box::new(batch_norm::BatchNorm::new(library, options)?),
            "concat" | "sum" | "reorder" => Box::new(joins::Join::new(library, kind, options)?),
            _ => match unary::Function::new(kind, options)? {
                Some(function) => Box::new(unary::Unary::new(library, function, options)?),
                None => return Err(Error::Argument(format!("onednn has no such '{kind}'"))),
            },
        })
    }

    fn describe(&self, layout: Layout, channels: usize, pixels: usize) -> Result<(&str, usize)> {
        let image = Image::new(channels, [pixels, 1], layout)?;
        Ok((runtime::LAYOUTS[layout.0].0, image.elements()))
    }
}
