//! Layers on oneDNN with one input and no weights: ReLU, pooling and local response norm.
//!
//! A *primitive* is a kernel that oneDNN compiles for one batch size, from a [`Descriptor`]. The
//! scratch buffer `totals` serves as its working space.

use smallvec::{SmallVec, smallvec};

use super::api::*;
use super::memory::{Image, dims};
use super::primitive::{
    Descriptor, PostOp, Primitive, PrimitiveCache, describe, propagation, read, write,
};
use super::runtime::{OneDnn, Session};
use crate::engines::Layout;
use crate::error::{Result, require};
use crate::layers::support::window::Window;
use crate::layers::{Backward, Forward, Layer, Needs, Options, Sizes, Workspace, kept};
use crate::memory::Buffer;
use crate::simd::{Activation, Real};

/// The operation of a [`Unary`] layer, with its settings.
#[derive(Clone, Copy)]
pub enum Function {
    Relu,
    Pool(dnnl_alg_kind_t, Window),
    ResponseNorm { size: dnnl_dim_t, alpha: f32, beta: f32, k: f32 },
}

impl Function {
    /// `None` if oneDNN has no such layer, or if its formula differs from PyTorch's for these
    /// options.
    pub fn new(kind: &str, options: &Options) -> Result<Option<Self>> {
        Ok(match kind {
            "activation" if options.activation() == Activation::Relu => Some(Self::Relu),
            "maxPool" => Some(Self::Pool(dnnl_pooling_max, Window::pooling(options)?)),
            "avgPool" => {
                let window = Window::pooling(options)?;
                if !options.flag("countIncludePad") || window.padding == [0, 0] {
                    Some(Self::Pool(dnnl_pooling_avg_exclude_padding, window))
                } else {
                    // In ceil mode, oneDNN would also count the part of a window that lies beyond
                    // the padding.
                    (far_padding(&window) == window.padding)
                        .then_some(Self::Pool(dnnl_pooling_avg_include_padding, window))
                }
            }
            "localResponseNorm" => {
                let [alpha, beta, k] = ["alpha", "beta", "k"].map(|name| options.real(name));
                let (alpha, beta, k) = (alpha? as f32, beta? as f32, k? as f32);
                // oneDNN's window is always centred, so its size must be odd.
                let size = options.size("size")? as dnnl_dim_t;
                (size % 2 == 1).then_some(Self::ResponseNorm { size, alpha, beta, k })
            }
            _ => None,
        })
    }

    /// What the backward pass reads again. Max pooling reads neither input nor output, because
    /// oneDNN saves the positions of the maxima.
    pub fn needs(self) -> Needs {
        Needs {
            rereads_inputs: matches!(self, Self::ResponseNorm { .. }),
            rereads_output: matches!(self, Self::Relu),
            ..Needs::default()
        }
    }

    /// Describes the forward primitive. `images` are the shapes of the input and the output.
    fn forward(
        self,
        session: &Session,
        images: [Image; 2],
        rows: usize,
        training: bool,
    ) -> Result<Descriptor> {
        let [input, output] = images.map(|image| image.batch(session.library, rows));
        let (input, output) = (input?, output?);
        let (mode, x, y) = (propagation(training), input.raw(), output.raw());
        match self {
            Self::Relu => {
                let relu = dnnl_eltwise_relu_use_dst_for_bwd;
                describe!(
                    session,
                    PostOp::Store,
                    dnnl_eltwise_forward_primitive_desc_create(mode, relu, x, y, 0.0, 0.0)
                )
            }
            Self::Pool(algorithm, window) => {
                let lists = pooling_lists(&window);
                let [stride, kernel, dilations, near, far] =
                    lists.each_ref().map(|list| list.as_ptr());
                describe!(
                    session,
                    PostOp::Store,
                    dnnl_pooling_forward_primitive_desc_create(
                        mode, algorithm, x, y, stride, kernel, dilations, near, far
                    )
                )
            }
            Self::ResponseNorm { size, alpha, beta, k } => {
                let across = dnnl_lrn_across_channels;
                describe!(
                    session,
                    PostOp::Store,
                    dnnl_lrn_forward_primitive_desc_create(
                        mode, across, x, y, size, alpha, beta, k
                    )
                )
            }
        }
    }

    /// Describes the backward primitive. oneDNN needs the forward one's descriptor as a hint.
    pub fn backward(
        self,
        session: &Session,
        images: [Image; 2],
        rows: usize,
    ) -> Result<Descriptor> {
        let forward = self.forward(session, images, rows, true)?;
        let [input, output] = images.map(|image| image.batch(session.library, rows));
        let (input, output) = (input?, output?);
        let (hint, x, y) = (forward.raw(), input.raw(), output.raw());
        match self {
            Self::Relu => {
                let relu = dnnl_eltwise_relu_use_dst_for_bwd;
                describe!(
                    session,
                    PostOp::Store,
                    dnnl_eltwise_backward_primitive_desc_create(relu, x, y, y, 0.0, 0.0, hint)
                )
            }
            Self::Pool(algorithm, window) => {
                let lists = pooling_lists(&window);
                let [stride, kernel, dilations, near, far] =
                    lists.each_ref().map(|list| list.as_ptr());
                describe!(
                    session,
                    PostOp::Store,
                    dnnl_pooling_backward_primitive_desc_create(
                        algorithm, x, y, stride, kernel, dilations, near, far, hint
                    )
                )
            }
            Self::ResponseNorm { size, alpha, beta, k } => {
                let across = dnnl_lrn_across_channels;
                describe!(
                    session,
                    PostOp::Store,
                    dnnl_lrn_backward_primitive_desc_create(
                        across, x, y, x, size, alpha, beta, k, hint
                    )
                )
            }
        }
    }
}

/// The padding at the bottom and right. oneDNN has no ceil mode, and derives the output's size from
/// the padding, so this is adjusted until that size is PyTorch's.
fn far_padding(w: &Window) -> [usize; 2] {
    [0, 1].map(|axis| {
        // This is where the last window ends, counted from the start of the near padding.
        let end = (w.output[axis] - 1) * w.stride[axis] + w.kernel[axis];
        // Any more padding than this would make room for another window, which ceil mode has
        // dropped.
        let most = (end + w.stride[axis] - 1).saturating_sub(w.input[axis] + w.padding[axis]);
        end.saturating_sub(w.input[axis] + w.padding[axis]).max(w.padding[axis].min(most))
    })
}

/// The strides, kernel size, dilations, near padding and far padding, as oneDNN takes them.
fn pooling_lists(window: &Window) -> [[dnnl_dim_t; DNNL_MAX_NDIMS]; 5] {
    [window.stride, window.kernel, [0, 0], window.padding, far_padding(window)]
        .map(|pair| dims(&pair))
}

/// A layer that applies one [`Function`].
pub struct Unary {
    library: &'static OneDnn,
    function: Function,
    /// The shapes of the input and the output.
    images: [Image; 2],
    /// This is false if no layer before it is trained. A training pass then saves nothing.
    has_backward: bool,
    /// The primitives for inference, and those for training.
    forward: [PrimitiveCache<Primitive>; 2],
    backward: PrimitiveCache<Primitive>,
    /// oneDNN's workspace, which a training pass writes for its backward pass.
    saved: Buffer<f32>,
}

impl Unary {
    pub fn new(library: &'static OneDnn, function: Function, options: &Options) -> Result<Self> {
        let layout = Layout::of_input(options)?;
        layout.check_options(options)?;
        if let Function::Relu = function {
            // This checks the option `size` against the shape. An option that is never read is an
            // error.
            options.row_size()?;
        }
        let has_backward = options.find("inputGradient") != Some(0.0);
        let images = match function {
            Function::Pool(_, w) => [
                Image::new(w.channels, w.input, layout)?,
                Image::new(w.channels, w.output, layout)?,
            ],
            _ => [Image::column(options, layout)?; 2],
        };
        let (forward, backward, saved) = Default::default();
        Ok(Self { library, function, images, has_backward, forward, backward, saved })
    }
}

impl<T: Real> Layer<T> for Unary {
    fn sizes(&self) -> Sizes {
        let [input, output] = self.images.map(Image::elements);
        Sizes { inputs: vec![input], output, ..Sizes::default() }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let session = &self.library.session(workspace.cpu.threads())?;
        let training = pass.training && self.has_backward;
        let primitive =
            self.forward[usize::from(training)].primitive(session, pass.rows, || {
                self.function.forward(session, self.images, pass.rows, training)
            })?;
        let arguments = [
            read(DNNL_ARG_SRC, pass.inputs[0].dense()?),
            write(DNNL_ARG_DST, pass.output),
            write(
                DNNL_ARG_WORKSPACE,
                primitive.reserve(session, DNNL_ARG_WORKSPACE, &mut self.saved)?,
            ),
        ];
        primitive.run(session, &mut workspace.scratch[0].totals, &arguments)
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        require!(self.has_backward, "the layer was made with 'inputGradient' off; make another");
        let session = &self.library.session(workspace.cpu.threads())?;
        let primitive = self.backward.primitive(session, pass.rows, || {
            self.function.backward(session, self.images, pass.rows)
        })?;
        let mut arguments: SmallVec<[_; 4]> = smallvec![
            read(DNNL_ARG_WORKSPACE, &self.saved),
            read(DNNL_ARG_DIFF_DST, pass.output_gradient),
            write(DNNL_ARG_DIFF_SRC, input_gradient),
        ];
        let needs = self.function.needs();
        if needs.rereads_inputs {
            arguments.push(read(DNNL_ARG_SRC, pass.inputs[0].dense()?));
        }
        if needs.rereads_output {
            arguments.push(read(DNNL_ARG_DST, kept(pass.output)?));
        }
        primitive.run(session, &mut workspace.scratch[0].totals, &arguments)
    }
}
