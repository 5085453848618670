//! The end of a residual block, fused into one layer: `y = activation(batch_norm(x) + shortcut)`.

use super::sums::LINES;
use super::{BatchNorm, input_in_place};
use crate::cpu::{SharedSlice, pieces, read_ahead};
use crate::error::Result;
use crate::layers::support::column_sums::PartSums;
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, kept,
};
use crate::simd::{Activation, Real, specialise, with_simd};

/// Its inputs are `x` and the shortcut. The activation follows the sum, so `norm` has none.
pub struct Residual<T: Real> {
    norm: BatchNorm<T>,
    activation: Activation,
}

impl<T: Real> Residual<T> {
    pub fn new(options: &Options) -> Result<Self> {
        let norm = BatchNorm { activation: Activation::Identity, ..BatchNorm::new(options)? };
        Ok(Self { norm, activation: options.activation() })
    }
}

impl<T: Real> Declaration for Residual<T> {
    fn needs(options: &Options) -> Needs {
        Needs { rereads_inputs: true, overwrites_input: true, ..Needs::activated(options) }
    }
}

impl<T: Real> Layer<T> for Residual<T> {
    fn sizes(&self) -> Sizes {
        let sizes = self.norm.sizes();
        Sizes { inputs: vec![sizes.output; 2], ..sizes }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, mut pass: Forward<T>) -> Result<()> {
        self.norm.prepare(workspace, &mut pass)?;
        let (cpu, affine) = (&workspace.cpu, self.norm.affine());
        let share = self.norm.share(cpu, pass.output.len());
        let inputs =
            pass.inputs[0].dense()?.chunks(share).zip(pass.inputs[1].dense()?.chunks(share));
        cpu.for_each(inputs.zip(pass.output.chunks_mut(share)), |((x, shortcut), y)| {
            with_simd!(cpu.isa, T, |s| affine.apply_and_add(s, x, shortcut, self.activation, y));
        });
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, column_sums, .. }, Self { norm, activation }) = (workspace, self);
        let (dx, others) = pass.input_gradients.split_first_mut().expect("it has two inputs");
        let x = input_in_place(cpu, pass.inputs[0], dx)?;
        let y = if *activation == Activation::Identity { x } else { kept(pass.output)? };
        // The gradient at the sum is also the shortcut's gradient. If that is not needed, it
        // overwrites the output gradient instead.
        let (dy, dz) = match &mut others[0] {
            Some(dz) => (Some(&*pass.output_gradient), &mut **dz),
            None => (None, pass.output_gradient),
        };
        let (affine, shared) = (norm.affine(), SharedSlice::new(dz));
        let totals = column_sums.compute(cpu, norm.columns(x.len()), |part, sums| {
            let PartSums { stretch, totals } = sums;
            with_simd!(cpu.isa, T, |s| for range in pieces(part, LINES * norm.span) {
                // SAFETY: `checked_ptr` checks the range, and parts do not overlap.
                let dz = unsafe {
                    std::slice::from_raw_parts_mut(
                        shared.checked_ptr(range.start, range.len()),
                        range.len(),
                    )
                };
                let (x, y, dy) = (&x[range.clone()], &y[range.clone()], dy.map(|dy| &dy[range]));
                specialise!(*activation, |constant| for at in s.offsets(dz.len()) {
                    let dy = dy.unwrap_or(dz);
                    [x, y, dy, dz].iter().for_each(|values| read_ahead(values, at));
                    s.write(dz, at, constant.gradient(s, s.read(y, at), s.read(dy, at)));
                });
                if !norm.frozen {
                    affine.add_gradients(s, x, dz, PartSums { stretch, totals });
                }
            });
        })?;
        if !norm.frozen {
            norm.apply_gradient_sums(totals, pass.rows, pass.weights.values, pass.weight_gradient);
        }
        if let Some(dx) = dx {
            norm.replace_by_gradient(cpu, dz, dx);
        }
        Ok(())
    }
}
