//! Layers on oneDNN that only copy or add values: concat, sum, and the reorder between layouts.
//!
//! A *layout* is a memory format, such as channels-last, and a *reorder* copies from one to
//! another. A *primitive* is a kernel that oneDNN compiles for one batch size. The scratch buffer
//! `totals` serves as its working space.

use std::ffi::c_int;

use super::api::*;
use super::memory::{Image, Memory};
use super::primitive::{Descriptor, PostOp, Primitive, PrimitiveCache, describe, read, write};
use super::runtime::{OneDnn, Session};
use crate::engines::Layout;
use crate::error::{Result, require};
use crate::layers::{
    Backward, Declaration, Forward, Input, Layer, Needs, Options, Sizes, Workspace,
};
use crate::simd::Real;

/// The most inputs of a concat or a sum. oneDNN numbers them from `DNNL_ARG_MULTIPLE_SRC`, and the
/// numbers beyond this many mean other arguments.
pub const MAX_INPUTS: usize = 1024;

/// A concat along the channels, or a sum. A reorder is the sum of one input, with an output in
/// another layout.
pub struct Join {
    library: &'static OneDnn,
    concatenates: bool,
    inputs: Vec<Image>,
    output: Image,
    forward: PrimitiveCache<Primitive>,
    /// For each input, the reorder that copies its gradient.
    backward: Vec<PrimitiveCache<Primitive>>,
}

/// The shape of each input of a concat, from the options `channels0`, `channels1` and so on.
fn concat_inputs(options: &Options, layout: Layout) -> Result<Vec<Image>> {
    let size = [options.size("pixels")?, 1];
    (0..options.size("inputs")?)
        .map(|input| Image::new(options.size(&format!("channels{input}"))?, size, layout))
        .collect()
}

/// The layout for a concat: that of its inputs if each is a whole number of channel blocks, and
/// otherwise channels-last.
pub fn concat_layout(options: &Options, arriving: Layout) -> Result<Layout> {
    let whole =
        concat_inputs(options, arriving)?.iter().all(|image| image.channels % image.block() == 0);
    Ok(if whole { arriving } else { Layout::CHANNELS_LAST })
}

impl Join {
    pub fn new(library: &'static OneDnn, kind: &str, options: &Options) -> Result<Self> {
        let (from, to) = (Layout::of_input(options)?, Layout::of_output(options)?);
        let (count, concatenates) = (options.size("inputs")?, kind == "concat");
        require!(count <= MAX_INPUTS, "onednn joins up to {MAX_INPUTS} inputs");
        if kind == "sum" {
            // This checks the option `size` against the shape. An option that is never read is an
            // error.
            options.row_size()?;
        }
        let inputs = match concatenates {
            true => concat_inputs(options, from)?,
            false => vec![Image::column(options, from)?; count],
        };
        let joined = &inputs[..if concatenates { count } else { 1 }];
        let output =
            Image::new(joined.iter().map(|image| image.channels).sum(), inputs[0].size, to)?;
        let backward = inputs.iter().map(|_| PrimitiveCache::default()).collect();
        Ok(Self {
            library,
            concatenates,
            inputs,
            output,
            forward: PrimitiveCache::default(),
            backward,
        })
    }

    /// The `DNNL_ARG_` number under which an input is passed.
    fn role(&self, input: usize) -> c_int {
        if self.inputs.len() == 1 { DNNL_ARG_SRC } else { DNNL_ARG_MULTIPLE_SRC + input as c_int }
    }
}

/// Describes the forward primitive. With a single input, both a concat and a sum are a reorder.
fn describe_forward(
    session: &Session,
    concatenates: bool,
    inputs: &[Memory],
    output: &Memory,
) -> Result<Descriptor> {
    let (sources, ones) = (Vec::from_iter(inputs.iter().map(Memory::raw)), vec![1.0; inputs.len()]);
    let (y, count, x) = (output.raw(), inputs.len() as c_int, sources.as_ptr());
    match inputs {
        [only] => Descriptor::reorder(session, only, output, PostOp::Store),
        _ if concatenates => {
            // The 1 is the axis of the channels.
            describe!(session, PostOp::Store, dnnl_concat_primitive_desc_create(y, count, 1, x))
        }
        _ => describe!(
            session,
            PostOp::Store,
            dnnl_sum_primitive_desc_create(y, count, ones.as_ptr(), x)
        ),
    }
}

impl Declaration for Join {
    fn needs(_: &Options) -> Needs {
        Needs::default()
    }
}

impl<T: Real> Layer<T> for Join {
    fn sizes(&self) -> Sizes {
        let inputs = self.inputs.iter().map(|input| input.elements()).collect();
        Sizes { inputs, output: self.output.elements(), ..Sizes::default() }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (library, rows) = (self.library, pass.rows);
        let session = &library.session(workspace.cpu.threads())?;
        let inputs = Input::all_dense(pass.inputs)?;
        let sources = inputs.iter().enumerate().map(|(index, x)| read(self.role(index), x));
        let arguments = Vec::from_iter(sources.chain([write(DNNL_ARG_DST, pass.output)]));
        let primitive = self.forward.primitive(session, rows, || {
            let inputs = self.inputs.iter().map(|input| input.batch(library, rows));
            let (inputs, output) =
                (inputs.collect::<Result<Vec<_>>>()?, self.output.batch(library, rows)?);
            describe_forward(session, self.concatenates, &inputs, &output)
        })?;
        primitive.run(session, &mut workspace.scratch[0].totals, &arguments)
    }

    /// Copies the output's gradient to each input: all of it for a sum, and that input's channels
    /// for a concat.
    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (library, rows, mut first_channel) = (self.library, pass.rows, 0);
        let session = &library.session(workspace.cpu.threads())?;
        let inputs = self.inputs.iter().zip(&mut self.backward);
        for ((input, copies), gradient) in inputs.zip(pass.input_gradients) {
            if let Some(gradient) = gradient {
                let copy = copies.primitive(session, rows, || {
                    let mut source = self.output.batch(library, rows)?;
                    if self.concatenates {
                        source = source.part(library, &input.sizes(rows), &[0, first_channel])?;
                    }
                    Descriptor::reorder(
                        session,
                        &source,
                        &input.batch(library, rows)?,
                        PostOp::Store,
                    )
                })?;
                let arguments =
                    [read(DNNL_ARG_SRC, pass.output_gradient), write(DNNL_ARG_DST, gradient)];
                copy.run(session, &mut workspace.scratch[0].totals, &arguments)?;
            }
            first_channel += input.channels;
        }
        Ok(())
    }
}
