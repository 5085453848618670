//! Convolutions and linear layers on oneDNN, with an optional fused ReLU.
//!
//! In oneDNN's terms, a *primitive* is an operation compiled for fixed sizes, a *reorder* is one
//! that copies into another memory format, and the *scratchpad* is the working space that it
//! borrows. The scratch buffer `totals` serves as that here, and holds no totals.

use std::ffi::c_int;

use super::api::*;
use super::memory::Memory;
use super::primitive::{Descriptor, PostOp, Primitive, PrimitiveCache, read, write};
use super::product::{Pass, Product};
use super::runtime::{OneDnn, Session};
use super::unary::Function;
use crate::engines::Layout;
use crate::error::Result;
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, PerVersion, Scratch, Sizes, Weights,
    Workspace, kept,
};
use crate::memory::Buffer;
use crate::simd::Real;

/// A convolution or a linear layer. Its weights are in PyTorch's order, followed by any bias.
pub struct Weighted<T: Real> {
    library: &'static OneDnn,
    /// The layer's sizes and options, from which its primitives are described.
    product: Product,
    frozen: bool,
    /// The primitives for inference, and those for training.
    forward: [PrimitiveCache<Primitive>; 2],
    input_gradient: PrimitiveCache<Primitive>,
    /// The primitive that computes the weight gradient, and the reorder that adds it to the
    /// network's gradient.
    weight_gradient: PrimitiveCache<[Primitive; 2]>,
    relu_gradient: PrimitiveCache<Primitive>,
    /// A copy of the weights in each memory format that some primitive has asked for.
    weights: Vec<Reordered<T>>,
}

/// The weights in one of the library's formats, and the reorder that refreshes them.
struct Reordered<T: Real> {
    format: Memory,
    reorder: Primitive,
    /// The thread count that `reorder` was created for.
    threads: usize,
    values: PerVersion<Buffer<T>>,
}

impl<T: Real> Weighted<T> {
    pub fn new(library: &'static OneDnn, kind: &str, options: &Options) -> Result<Self> {
        let layouts = [Layout::of_input(options)?, Layout::of_output(options)?];
        Ok(Self {
            library,
            product: Product::new(kind, options, layouts)?,
            frozen: options.flag("frozen"),
            forward: Default::default(),
            input_gradient: PrimitiveCache::default(),
            weight_gradient: PrimitiveCache::default(),
            relu_gradient: PrimitiveCache::default(),
            weights: Vec::new(),
        })
    }

    /// Computes the gradients of the weight and the bias into scratch buffers, in the library's
    /// format, and then adds them to the network's gradient in PyTorch's order.
    fn add_weight_gradient(
        &mut self,
        session: &Session,
        scratch: &mut Scratch<T>,
        pass: &mut Backward<T>,
    ) -> Result<()> {
        let (product, Scratch { values, sums, totals, .. }) = (&self.product, scratch);
        let [compute, add] = self.weight_gradient.get(session, pass.rows, || {
            let compute = product.describe(session, Pass::WeightGradient, pass.rows)?;
            let (computed, plain) = (
                compute.memory(session, DNNL_ARG_DIFF_WEIGHTS)?,
                product.plain_weight(session.library)?,
            );
            let add = Descriptor::reorder(session, &computed, &plain, PostOp::Add)?;
            Ok([Primitive::new(session, compute)?, Primitive::new(session, add)?])
        })?;
        let (weight_sums, bias_sums) = pass.weight_gradient.split_at_mut(product.weight_count());
        let dw = compute.reserve(session, DNNL_ARG_DIFF_WEIGHTS, values)?;
        let db = sums.reserve(bias_sums.len())?;
        let arguments = [
            read(DNNL_ARG_SRC, pass.inputs[0].dense()?),
            read(DNNL_ARG_DIFF_DST, pass.output_gradient),
            write(DNNL_ARG_DIFF_WEIGHTS, dw),
            write(DNNL_ARG_DIFF_BIAS, db),
        ];
        compute.run(session, totals, &arguments)?;
        bias_sums.iter_mut().zip(db).for_each(|(sum, term)| *sum += *term);
        add.run(session, totals, &[read(DNNL_ARG_SRC, dw), write(DNNL_ARG_DST, weight_sums)])
    }
}

/// The weights in the memory format that the primitive `reader` needs. `copies` caches each format,
/// which is written again only when the weights have changed.
fn reordered<'a, T: Real>(
    copies: &'a mut Vec<Reordered<T>>,
    session: &Session,
    scratchpad: &mut Buffer<f64>,
    (product, weights): (&Product, Weights<T>),
    reader: &Primitive,
) -> Result<&'a [T]> {
    const TO: c_int = DNNL_ARG_DST;
    // A reorder runs only on as many threads as it was created for.
    copies.retain(|copy| copy.threads == session.threads);
    let format = reader.descriptor.memory(session, DNNL_ARG_WEIGHTS)?;
    let index = copies.iter().position(|copy| copy.format.equals(session.library, &format));
    if index.is_none() {
        let plain = product.plain_weight(session.library)?;
        let reorder =
            Primitive::new(session, Descriptor::reorder(session, &plain, &format, PostOp::Store)?)?;
        copies.push(Reordered {
            format,
            reorder,
            threads: session.threads,
            values: PerVersion::default(),
        });
    }
    let index = index.unwrap_or(copies.len() - 1);
    let Reordered { reorder, values, .. } = &mut copies[index];
    let values = values.get(weights.version, |buffer| {
        let target = write(TO, reorder.reserve(session, TO, buffer)?);
        reorder.run(session, scratchpad, &[read(DNNL_ARG_SRC, weights.values), target])
    })?;
    Ok(values)
}

impl<T: Real> Declaration for Weighted<T> {
    fn needs(options: &Options) -> Needs {
        Needs { rereads_inputs: true, ..Needs::activated(options) }
    }
}

impl<T: Real> Layer<T> for Weighted<T> {
    fn sizes(&self) -> Sizes {
        let Product { input, output, bias, .. } = self.product;
        Sizes {
            inputs: vec![input.elements()],
            output: output.elements(),
            weights: self.product.weight_count() + if bias { output.channels } else { 0 },
            state: 0,
        }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let session = &self.library.session(workspace.cpu.threads())?;
        let (scratchpad, product) = (&mut workspace.scratch[0].totals, &self.product);
        let Forward { rows, training, weights, .. } = pass;
        let primitive = self.forward[usize::from(training)].primitive(session, rows, || {
            product.describe(session, Pass::Forward { training }, rows)
        })?;
        let weight =
            reordered(&mut self.weights, session, scratchpad, (product, weights), primitive)?;
        let arguments = [
            read(DNNL_ARG_SRC, pass.inputs[0].dense()?),
            read(DNNL_ARG_WEIGHTS, weight),
            read(DNNL_ARG_BIAS, &weights.values[product.weight_count()..]),
            write(DNNL_ARG_DST, pass.output),
        ];
        primitive.run(session, scratchpad, &arguments)
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, mut pass: Backward<T>) -> Result<()> {
        let session = &self.library.session(workspace.cpu.threads())?;
        let (scratch, rows, output) = (&mut workspace.scratch[0], pass.rows, self.product.output);
        // First take the output's gradient back through the fused ReLU, in place.
        if self.product.has_relu {
            let relu_backward = self
                .relu_gradient
                .primitive(session, rows, || Function::Relu.backward(session, [output; 2], rows))?;
            let gradient = write(DNNL_ARG_DIFF_SRC, pass.output_gradient);
            let arguments = [
                read(DNNL_ARG_DST, kept(pass.output)?),
                gradient.also(DNNL_ARG_DIFF_DST),
                gradient,
            ];
            relu_backward.run(session, &mut scratch.totals, &arguments)?;
        }
        if !self.frozen {
            self.add_weight_gradient(session, scratch, &mut pass)?;
        }
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let (scratchpad, product) = (&mut scratch.totals, &self.product);
        let primitive = self
            .input_gradient
            .primitive(session, rows, || product.describe(session, Pass::InputGradient, rows))?;
        let weight =
            reordered(&mut self.weights, session, scratchpad, (product, pass.weights), primitive)?;
        let arguments = [
            read(DNNL_ARG_DIFF_DST, pass.output_gradient),
            read(DNNL_ARG_WEIGHTS, weight),
            write(DNNL_ARG_DIFF_SRC, input_gradient),
        ];
        primitive.run(session, scratchpad, &arguments)
    }
}
