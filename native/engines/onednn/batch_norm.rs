//! Batch norm on oneDNN, with an optional fused ReLU.
//!
//! The *moments* are each channel's mean and variance. A *primitive* is a kernel that oneDNN
//! compiles for one batch size. The scratch buffer `totals` serves as its working space.

use std::ffi::c_uint;

use super::api::*;
use super::memory::Image;
use super::primitive::{
    Descriptor, PostOp, Primitive, PrimitiveCache, describe, propagation, read, write,
};
use super::runtime::{OneDnn, Session};
use crate::engines::Layout;
use crate::error::Result;
use crate::layers::batch_norm::moments::Moments;
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Scratch, Sizes, Workspace,
};
use crate::memory::Buffer;
use crate::simd::{Activation, Real};

/// The layer. Its weights are each channel's scale and then each one's shift, and its state has the
/// running moments.
pub struct BatchNorm {
    settings: Settings,
    /// The moments that the current pass normalises by, and the rule that updates the running ones.
    moments: Moments,
    /// `moments` in single precision, as the library reads and writes them.
    float_moments: Buffer<f32>,
    /// The primitives for inference, and those for training.
    forward: [PrimitiveCache<Primitive>; 2],
    backward: PrimitiveCache<Primitive>,
    /// oneDNN's workspace, which records where the ReLU let values through.
    saved: Buffer<f32>,
}

/// The sizes and options from which the primitives are created. The image has all its pixels in one
/// column, so `image.size[0]` is their number.
struct Settings {
    library: &'static OneDnn,
    image: Image,
    eps: f32,
    has_relu: bool,
    frozen: bool,
}

impl BatchNorm {
    pub fn new(library: &'static OneDnn, options: &Options) -> Result<Self> {
        let image = Image::column(options, Layout::of_input(options)?)?;
        image.layout.check_options(options)?;
        let (eps, frozen) = (options.real("eps")? as f32, options.flag("frozen"));
        let has_relu = options.activation() == Activation::Relu;
        let (forward, backward, saved) = Default::default();
        Ok(Self {
            settings: Settings { library, image, eps, has_relu, frozen },
            moments: Moments::new(options)?,
            float_moments: Buffer::zeroed(2 * image.channels)?,
            forward,
            backward,
            saved,
        })
    }
}

impl Settings {
    /// Whether a pass normalises by the batch's own moments. A batch with a single value for each
    /// channel has no variance, so it does not.
    fn uses_batch_moments(&self, rows: usize, training: bool) -> bool {
        training && !self.frozen && rows * self.image.size[0] > 1
    }

    /// oneDNN's flags for a pass. With `dnnl_use_global_stats` it reads the moments that it is
    /// given, and otherwise it computes and writes them.
    fn flags(&self, rows: usize, training: bool) -> c_uint {
        let global_stats =
            if self.uses_batch_moments(rows, training) { 0 } else { dnnl_use_global_stats };
        let relu = if self.has_relu { dnnl_fuse_norm_relu } else { 0 };
        dnnl_use_scale | dnnl_use_shift | global_stats | relu
    }

    /// Describes the forward primitive for a batch of `rows` rows.
    fn forward(&self, session: &Session, rows: usize, training: bool) -> Result<Descriptor> {
        let (batch, flags) = (self.image.batch(self.library, rows)?, self.flags(rows, training));
        let (mode, x, eps) = (propagation(training), batch.raw(), self.eps);
        describe!(
            session,
            PostOp::Store,
            dnnl_batch_normalization_forward_primitive_desc_create(mode, x, x, eps, flags)
        )
    }

    /// Describes the backward primitive. oneDNN needs the forward one's descriptor as a hint.
    fn backward(&self, session: &Session, rows: usize) -> Result<Descriptor> {
        let (batch, flags) = (self.image.batch(self.library, rows)?, self.flags(rows, true));
        let forward = self.forward(session, rows, true)?;
        let (x, eps, hint) = (batch.raw(), self.eps, forward.raw());
        describe!(
            session,
            PostOp::Store,
            dnnl_batch_normalization_backward_primitive_desc_create(
                dnnl_backward,
                x,
                x,
                x,
                eps,
                flags,
                hint
            )
        )
    }
}

impl Declaration for BatchNorm {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_inputs: true, absorbs_activation: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for BatchNorm {
    fn sizes(&self) -> Sizes {
        let image = self.settings.image;
        let (weights, state) = (2 * image.channels, self.moments.state_len());
        Sizes { weights, state, ..Sizes::same(image.elements()) }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (settings, Forward { rows, training, .. }) = (&self.settings, &pass);
        let (rows, training, image) = (*rows, *training, settings.image);
        let session = &settings.library.session(workspace.cpu.threads())?;
        let primitive = self.forward[usize::from(training)]
            .primitive(session, rows, || settings.forward(session, rows, training))?;
        let (uses_batch_moments, updates_moments) =
            (settings.uses_batch_moments(rows, training), training && !settings.frozen);
        if !uses_batch_moments {
            if updates_moments {
                self.moments
                    .use_single_value(&pass.inputs[0].dense()?[..image.channels], pass.state);
            } else {
                self.moments.use_running(pass.state);
            }
            let pairs = self.float_moments.iter_mut().zip(&*self.moments.values);
            pairs.for_each(|(narrow, &moment)| *narrow = moment as f32);
        }
        let (scale, shift) = pass.weights.values.split_at(image.channels);
        let (means, variances) = self.float_moments.split_at_mut(image.channels);
        let arguments = [
            read(DNNL_ARG_SRC, pass.inputs[0].dense()?),
            read(DNNL_ARG_SCALE, scale),
            read(DNNL_ARG_SHIFT, shift),
            write(DNNL_ARG_MEAN, means),
            write(DNNL_ARG_VARIANCE, variances),
            write(DNNL_ARG_DST, pass.output),
            write(
                DNNL_ARG_WORKSPACE,
                primitive.reserve(session, DNNL_ARG_WORKSPACE, &mut self.saved)?,
            ),
        ];
        primitive.run(session, &mut workspace.scratch[0].totals, &arguments)?;
        if uses_batch_moments {
            let pairs = self.moments.values.iter_mut().zip(&*self.float_moments);
            pairs.for_each(|(moment, &narrow)| *moment = narrow.into());
            self.moments.update_running((rows * image.size[0]) as f64, pass.state);
        }
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (settings, channels) = (&self.settings, self.settings.image.channels);
        let session = &settings.library.session(workspace.cpu.threads())?;
        let primitive = self
            .backward
            .primitive(session, pass.rows, || settings.backward(session, pass.rows))?;
        let Scratch { values, sums, totals, .. } = &mut workspace.scratch[0];
        // The library writes the input's gradient whether it is wanted or not.
        let input_gradient = match &mut pass.input_gradients[0] {
            Some(wanted) => wanted,
            None => values.reserve(pass.output_gradient.len())?,
        };
        let (terms, (means, variances)) =
            (sums.reserve(2 * channels)?, self.float_moments.split_at(channels));
        let (scale_terms, shift_terms) = terms.split_at_mut(channels);
        let arguments = [
            read(DNNL_ARG_SRC, pass.inputs[0].dense()?),
            read(DNNL_ARG_SCALE, &pass.weights.values[..channels]),
            read(DNNL_ARG_MEAN, means),
            read(DNNL_ARG_VARIANCE, variances),
            read(DNNL_ARG_WORKSPACE, &self.saved),
            read(DNNL_ARG_DIFF_DST, pass.output_gradient),
            write(DNNL_ARG_DIFF_SRC, input_gradient),
            write(DNNL_ARG_DIFF_SCALE, scale_terms),
            write(DNNL_ARG_DIFF_SHIFT, shift_terms),
        ];
        primitive.run(session, totals, &arguments)?;
        // oneDNN overwrites its gradients, but a layer must add to the network's.
        if !settings.frozen {
            pass.weight_gradient.iter_mut().zip(terms).for_each(|(sum, term)| *sum += *term);
        }
        Ok(())
    }
}
