//! Average pooling followed by a 1x1 convolution, computed in the opposite order. Both are linear,
//! so the result is the same, and there are fewer channels to pool.

use super::Conv;
use super::geometry::Geometry;
use crate::cpu::ELEMENT_WORK;
use crate::error::{Result, require};
use crate::layers::pooling::average::AvgPool;
use crate::layers::support::epilogue::{add_all_rows, finish, revert_activation};
use crate::layers::support::window::Window;
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, PerVersion, Sizes, Weights, Workspace,
};
use crate::simd::{Activation, Real};

/// The fused layer. It takes the convolution's options, and the pooling's with the prefix `pool.`.
pub struct AveragedConv<T: Real> {
    /// The convolution without its bias and activation, which are applied after the pooling.
    conv: Conv<T>,
    pool: AvgPool<T>,
    sizes: Sizes,
    activation: Activation,
}

impl<T: Real> AveragedConv<T> {
    pub fn new(options: &Options) -> Result<Self> {
        require!(Self::accepts(options), "such a convolution cannot come before its pooling");
        let whole = Geometry::new(options)?;
        let (sizes, activation) = (whole.sizes(), whole.activation);
        let pooling = options.within("pool.").with("channels", whole.outputs as f64);
        // Pooling has no weights to freeze.
        pooling.ignore("frozen");
        let geometry = Geometry { bias: false, activation: Activation::Identity, ..whole };
        let conv = Conv { geometry, inference_weights: PerVersion::default() };
        Ok(Self { conv, pool: AvgPool::new(&pooling)?, sizes, activation })
    }
}

impl<T: Real> Declaration for AveragedConv<T> {
    fn needs(options: &Options) -> Needs {
        Needs {
            replays: false,
            offers_bfloat16: false,
            offers_int8: false,
            ..Conv::<T>::needs(options)
        }
    }

    /// The image must keep its size throughout, and the convolution must reduce its channels.
    fn accepts(options: &Options) -> bool {
        let windows = [Window::new(options), Window::new(&options.within("pool."))];
        let ([Ok(conv), Ok(pool)], Ok(outputs)) = (windows, options.size("outputs")) else {
            return false;
        };
        let sizes = [pool.input, pool.output, conv.output];
        conv.is_pointwise() && sizes == [conv.input; 3] && outputs < conv.channels
    }
}

impl<T: Real> Layer<T> for AveragedConv<T> {
    fn sizes(&self) -> Sizes {
        self.sizes.clone()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, mut pass: Forward<T>) -> Result<()> {
        let (values, bias) = pass.weights.values.split_at(self.conv.geometry.weight_count());
        let (weights, y) = (Weights { values, ..pass.weights }, std::mem::take(&mut pass.output));
        workspace.with_room(y.len(), |workspace, sums| {
            self.conv.forward(workspace, Forward { weights, output: sums, ..pass })?;
            self.pool.average(workspace, sums, y)
        })?;
        let (cpu, width) = (&workspace.cpu, self.conv.geometry.outputs);
        let share = width * cpu.items_per_thread(y.len() / width, width * ELEMENT_WORK);
        cpu.for_each(y.chunks_mut(share), |y| finish(cpu.isa, bias, self.activation, y));
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (g, dy) = (&self.conv.geometry, pass.output_gradient);
        revert_activation(&workspace.cpu, self.activation, pass.output, dy)?;
        let (weight_gradient, bias_gradient) = pass.weight_gradient.split_at_mut(g.weight_count());
        if !g.frozen {
            add_all_rows(&workspace.cpu, &mut workspace.column_sums, dy, bias_gradient)?;
        }
        workspace.with_room(dy.len(), |workspace, output_gradient| {
            self.pool.input_gradient(workspace, dy, output_gradient)?;
            self.conv.backward(workspace, Backward { output_gradient, weight_gradient, ..pass })
        })
    }
}
