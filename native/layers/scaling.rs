//! Two layers that scale each row, which is one example or one token of a sequence. [`Scale`]
//! multiplies it by learned factors, and [`UnitLength`] gives it a length of one.

use super::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, forward_in_any_element,
};
use crate::cpu::FlushDenormals;
use crate::error::Result;
use crate::simd::{Element, Real, lines, with_simd};

/// Multiplies each element of a row by a learned factor: `y = x · weight`.
pub struct Scale {
    width: usize,
    frozen: bool,
}

impl Scale {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { width: options.size("size")?, frozen: options.flag("frozen") })
    }

    /// `target = source · weight` for each row. It computes in `T` on values that are stored as
    /// `V`, which may be bfloat16.
    fn apply<T: Real, V: Element<T>>(
        workspace: &Workspace<T>,
        weight: &[T],
        source: &[V],
        target: &mut [V],
    ) {
        let _mode = FlushDenormals::new();
        let rows = source.chunks(weight.len()).zip(target.chunks_mut(weight.len()));
        with_simd!(workspace.cpu.isa, T, |s| for (source, target) in rows {
            for at in s.offsets(target.len()) {
                V::write(s, target, at, s.mul(V::read(s, source, at), s.read(weight, at)));
            }
        });
    }

    /// The forward pass, for activations that are stored in either type.
    fn run<T: Real, V: Element<T>>(
        &self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        Self::apply(workspace, pass.weights.values, pass.inputs[0].dense()?, pass.output);
        Ok(())
    }
}

impl Declaration for Scale {
    fn needs(options: &Options) -> Needs {
        Needs { rereads_inputs: !options.flag("frozen"), offers_bfloat16: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for Scale {
    fn sizes(&self) -> Sizes {
        Sizes { weights: self.width, ..Sizes::same(self.width) }
    }

    forward_in_any_element!(run);

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        if !self.frozen {
            let rows = pass.inputs[0].dense()?.chunks(self.width);
            let rows = rows.zip(pass.output_gradient.chunks(self.width));
            with_simd!(workspace.cpu.isa, T, |s| for (x, dy) in rows {
                lines::add_products(s, x, dy, pass.weight_gradient);
            });
        }
        if let Some(dx) = &mut pass.input_gradients[0] {
            Self::apply(workspace, pass.weights.values, pass.output_gradient, dx);
        }
        Ok(())
    }
}

/// Scales each row to a Euclidean length of one, as PyTorch's `normalize` does:
/// `y = x / max(‖x‖, 1e-12)`.
pub struct UnitLength {
    width: usize,
}

impl UnitLength {
    /// PyTorch's default `eps`, which keeps a row of zeros from being divided by zero.
    const SHORTEST: f64 = 1e-12;

    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { width: options.size("size")? })
    }
}

fn dot<T: Real>(left: &[T], right: &[T]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a.widen() * b.widen()).sum()
}

impl Declaration for UnitLength {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_inputs: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for UnitLength {
    fn sizes(&self) -> Sizes {
        Sizes::same(self.width)
    }

    fn forward(&mut self, _: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        for (x, y) in
            pass.inputs[0].dense()?.chunks(self.width).zip(pass.output.chunks_mut(self.width))
        {
            let length = dot(x, x).sqrt().max(Self::SHORTEST);
            y.iter_mut().zip(x).for_each(|(y, x)| *y = T::of(x.widen() / length));
        }
        Ok(())
    }

    fn backward(&mut self, _: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let operands =
            pass.inputs[0].dense()?.chunks(self.width).zip(pass.output_gradient.chunks(self.width));
        for ((x, dy), dx) in operands.zip(input_gradient.chunks_mut(self.width)) {
            let length = dot(x, x).sqrt();
            // The part of `dy` that points along `x` changes only the length, so it is removed.
            // Below `SHORTEST` the divisor is a constant, and nothing is removed.
            let along = if length > Self::SHORTEST { dot(x, dy) / (length * length) } else { 0.0 };
            for ((x, dy), dx) in x.iter().zip(dy).zip(dx) {
                *dx = T::of((dy.widen() - along * x.widen()) / length.max(Self::SHORTEST));
            }
        }
        Ok(())
    }
}
