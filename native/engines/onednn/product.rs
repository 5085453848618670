//! Primitive descriptors for the forward pass and both gradients of a convolution or an inner
//! product (a linear layer), and the choice of a convolution's layouts.
//!
//! A *primitive descriptor* is oneDNN's choice of a kernel, before that is compiled. A *layout* is
//! a memory format, such as channels-last or `nChw8c`.

use std::ptr::null;

use super::api::*;
use super::memory::{Image, Memory, dims};
use super::primitive::{Descriptor, PostOp, describe, propagation};
use super::runtime::{LAYOUTS, OneDnn, Session};
use crate::engines::Layout;
use crate::error::{Result, element_count};
use crate::layers::Options;
use crate::layers::support::window::Window;
use crate::simd::Activation;

/// The three computations of a layer, each of which has a primitive of its own.
#[derive(Clone, Copy)]
pub enum Pass {
    Forward { training: bool },
    InputGradient,
    WeightGradient,
}

/// The sizes and options of a convolution or a linear layer. Both multiply their input by weights,
/// and oneDNN treats them alike. A linear layer's rows are images of one pixel.
pub struct Product {
    pub input: Image,
    pub output: Image,
    pub bias: bool,
    pub has_relu: bool,
    /// The weight's sizes, with the groups first if there are several.
    weight: Vec<usize>,
    /// Strides, dilations (which oneDNN counts from 0) and padding. A linear layer has none.
    window: Option<[[dnnl_dim_t; DNNL_MAX_NDIMS]; 3]>,
}

impl Product {
    /// Reads the options of a `linear` or a `conv`. `from` and `to` are the layouts of a
    /// convolution's input and output.
    pub fn new(kind: &str, options: &Options, [from, to]: [Layout; 2]) -> Result<Self> {
        let outputs = options.size("outputs")?;
        let (input, output, weight, window) = if kind == "linear" {
            let inputs = options.size("inputs")?;
            let flat = |size| Image::new(size, [1, 1], Layout::ROW_MAJOR);
            (flat(inputs)?, flat(outputs)?, vec![outputs, inputs], None)
        } else {
            let (w, groups) = (Window::new(options)?, options.size("groups")?);
            let dilations = options.pair("dilation", Options::size)?.map(|dilation| dilation - 1);
            let sizes = [groups, outputs / groups, w.channels / groups, w.kernel[0], w.kernel[1]];
            (
                Image::new(w.channels, w.input, from)?,
                Image::new(outputs, w.output, to)?,
                sizes[usize::from(groups == 1)..].to_vec(),
                Some([w.stride, dilations, w.padding].map(|pair| dims(&pair))),
            )
        };
        element_count(&weight)?;
        let (bias, has_relu) = (options.flag("bias"), options.activation() == Activation::Relu);
        Ok(Self { input, output, bias, has_relu, weight, window })
    }

    pub fn weight_count(&self) -> usize {
        self.weight.iter().product()
    }

    /// The weight in PyTorch's order.
    pub fn plain_weight(&self, library: &OneDnn) -> Result<Memory> {
        let tag = match self.weight.len() {
            2 => dnnl_ab,
            4 => dnnl_abcd,
            _ => dnnl_abcde,
        };
        Memory::new(library, &self.weight, tag)
    }

    /// Asks the library to choose its code for one pass over a batch of `rows` rows.
    pub fn describe(&self, session: &Session, pass: Pass, rows: usize) -> Result<Descriptor> {
        let [x, y] = [self.input, self.output].map(|image| match self.window {
            Some(_) => image.batch(session.library, rows),
            None => Memory::new(session.library, &[rows, image.channels], dnnl_ab),
        });
        self.describe_between(session, pass, &x?, &y?)
    }

    /// [`describe`](Self::describe) for given descriptors of the input and the output. The library
    /// is free to choose the weight's format.
    fn describe_between(
        &self,
        session: &Session,
        pass: Pass,
        input: &Memory,
        output: &Memory,
    ) -> Result<Descriptor> {
        let weight = Memory::new(session.library, &self.weight, dnnl_format_tag_any)?;
        let bias = Memory::new(session.library, &[self.output.channels], dnnl_a)?;
        // These name the input, the weight and the output. A backward pass uses the same
        // descriptors for their gradients.
        let (x, w, y) = (input.raw(), weight.raw(), output.raw());
        let b = if self.bias { bias.raw() } else { null() };
        let window = self.window.as_ref().map(|lists| lists.each_ref().map(|list| list.as_ptr()));
        let (direct, store) = (dnnl_convolution_direct, PostOp::Store);

        let mode = propagation(!matches!(pass, Pass::Forward { training: false }));
        let post_op = if self.has_relu { PostOp::Relu } else { store };
        let forward = match window {
            Some([stride, dilations, pad]) => describe!(
                session,
                post_op,
                dnnl_convolution_forward_primitive_desc_create(
                    mode, direct, x, w, b, y, stride, dilations, pad, pad
                )
            ),
            None => describe!(
                session,
                post_op,
                dnnl_inner_product_forward_primitive_desc_create(mode, x, w, b, y)
            ),
        }?;
        // oneDNN describes a backward pass only with the forward pass's descriptor as a hint.
        let hint = forward.raw();
        match (pass, window) {
            (Pass::Forward { .. }, _) => Ok(forward),
            (Pass::InputGradient, Some([stride, dilations, pad])) => describe!(
                session,
                store,
                dnnl_convolution_backward_data_primitive_desc_create(
                    direct, x, w, y, stride, dilations, pad, pad, hint
                )
            ),
            (Pass::WeightGradient, Some([stride, dilations, pad])) => describe!(
                session,
                store,
                dnnl_convolution_backward_weights_primitive_desc_create(
                    direct, x, w, b, y, stride, dilations, pad, pad, hint
                )
            ),
            (Pass::InputGradient, None) => describe!(
                session,
                store,
                dnnl_inner_product_backward_data_primitive_desc_create(x, w, y, hint)
            ),
            (Pass::WeightGradient, None) => describe!(
                session,
                store,
                dnnl_inner_product_backward_weights_primitive_desc_create(x, w, b, y, hint)
            ),
        }
    }
}

/// Layouts are chosen before any batch is seen, so they are chosen for this batch size.
const TYPICAL_ROWS: usize = 32;

/// Layouts for a convolution's input and output in which the library has an optimised kernel for
/// every pass, or `None` if there are none. It tries the library's own choice, then channels-last,
/// and then row-major. A channels-last input skips the library's choice, because keeping that
/// layout saves two reorders between the layers of other engines.
pub fn conv_layouts(library: &'static OneDnn, options: &Options) -> Result<Option<[Layout; 2]>> {
    let (session, channels_last) = (&library.session(1)?, [Layout::CHANNELS_LAST; 2]);
    let chosen = match Layout::of_input(options)? {
        Layout::CHANNELS_LAST => None,
        _ => chosen_layouts(session, &Product::new("conv", options, channels_last)?).ok().flatten(),
    };
    let passes = [Pass::Forward { training: true }, Pass::WeightGradient, Pass::InputGradient];
    // The last pass counts only if the input needs a gradient.
    let passes = &passes[..2 + usize::from(options.flag("inputGradient"))];
    for layouts in chosen.into_iter().chain([channels_last, [Layout::ROW_MAJOR; 2]]) {
        let product = Product::new("conv", options, layouts)?;
        let slow = |&pass| product.describe(session, pass, TYPICAL_ROWS)?.is_reference(session);
        if passes.iter().map(slow).all(|slow| matches!(slow, Ok(false))) {
            return Ok(Some(layouts));
        }
    }
    Ok(None)
}

/// The layouts that the library picks when it has a free choice, if both are among [`LAYOUTS`].
fn chosen_layouts(session: &Session, product: &Product) -> Result<Option<[Layout; 2]>> {
    let library = session.library;
    let free = |image: Image| Memory::new(library, &image.sizes(TYPICAL_ROWS), dnnl_format_tag_any);
    let (x, y) = (free(product.input)?, free(product.output)?);
    let chosen = product.describe_between(session, Pass::Forward { training: true }, &x, &y)?;
    // Find which of our layouts has the same descriptor as the library's choice.
    let recognise = |image: Image, role| -> Result<Option<Layout>> {
        let memory = chosen.memory(session, role)?;
        for layout in (0..LAYOUTS.len()).map(Layout) {
            if (Image { layout, ..image }).batch(library, TYPICAL_ROWS)?.equals(library, &memory) {
                return Ok(Some(layout));
            }
        }
        Ok(None)
    };
    let (input, output) =
        (recognise(product.input, DNNL_ARG_SRC)?, recognise(product.output, DNNL_ARG_DST)?);
    Ok(input.zip(output).map(Into::into))
}
