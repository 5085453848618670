//! Layer normalisation: `y = (x - mean) / √(variance + eps) · weight + bias` over each row. `x` is
//! the sum of the inputs, so that a residual connection before the layer can be fused into it.

use super::support::column_sums::{Columns, PartSums};
use super::{
    Backward, Declaration, Forward, Input, Layer, Needs, Options, Sizes, Workspace,
    forward_in_any_element,
};
use crate::cpu::{ELEMENT_WORK, copy_into, read_ahead};
use crate::error::{Result, require};
use crate::simd::{Element, Real, Simd, lines, with_simd};

const MAX_INPUTS: usize = 1 << 10;
/// The forward pass goes through the batch backwards, in runs of this many rows. Within a run it
/// goes forwards, so that prefetching works.
const RUN_ROWS: usize = 64;

/// Its weights are `weight` and then `bias`, each of `width` values.
pub struct LayerNorm {
    inputs: usize,
    width: usize,
    eps: f64,
    frozen: bool,
}

impl LayerNorm {
    pub fn new(options: &Options) -> Result<Self> {
        let inputs = options.optional_count("inputs")?.unwrap_or(1);
        require!(Self::accepts(options), "a layer norm takes from 1 to {MAX_INPUTS} inputs");
        let (width, eps) = (options.row_size()?, options.real("eps")?);
        Ok(Self { inputs, width, eps, frozen: options.flag("frozen") })
    }

    /// Sums the inputs' rows that start at `first` into `row`, subtracts the mean, and returns the
    /// inverse of the standard deviation.
    #[inline(always)]
    fn centre<T: Real, S: Simd<Elem = T>, V: Element<T>>(
        &self,
        s: S,
        inputs: &[&[V]],
        first: usize,
        row: &mut [T],
    ) -> T {
        for at in s.offsets(row.len()) {
            read_ahead(inputs[0], first + at);
            let mut sum = V::read(s, inputs[0], first + at);
            for input in &inputs[1..] {
                read_ahead(input, first + at);
                sum = s.add(V::read(s, input, first + at), sum);
            }
            s.write(row, at, sum);
        }
        let share = T::of(1.0 / self.width as f64);
        let mean = s.splat(lines::sum(s, row) * share);
        for at in s.offsets(row.len()) {
            s.write(row, at, s.sub(s.read(row, at), mean));
        }
        (lines::dot(s, row, row) * share + T::of(self.eps)).sqrt().recip()
    }

    fn run<T: Real, V: Element<T>>(
        &self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, width) = (workspace, self.width);
        let inputs = Input::all_dense(pass.inputs)?;
        let (weight, bias) = pass.weights.values.split_at(width);
        let share = cpu.items_per_thread(pass.rows, 2 * ELEMENT_WORK * width) * width;
        let parts = pass.output.chunks_mut(share).enumerate();
        cpu.try_for_each_with(scratch, parts, |scratch, (part, y)| {
            let centred = scratch.values.reserve(width)?;
            // The runs go in reverse, because the previous layer has left the end of the batch in
            // the cache, and the next will begin at its start.
            let runs = y.chunks_mut(RUN_ROWS * width).enumerate().rev();
            let rows = runs.flat_map(|(at, y)| (at * RUN_ROWS..).zip(y.chunks_mut(width)));
            with_simd!(cpu.isa, T, |s| for (row, y) in rows {
                let inverse = s.splat(self.centre(s, &inputs, part * share + row * width, centred));
                for at in s.offsets(width) {
                    read_ahead(y, at);
                    let normal = s.mul(s.read(centred, at), inverse);
                    V::write(s, y, at, s.mul_add(normal, s.read(weight, at), s.read(bias, at)));
                }
            });
            Ok(())
        })
    }
}

impl Declaration for LayerNorm {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_inputs: true, offers_bfloat16: true, ..Needs::default() }
    }

    fn accepts(options: &Options) -> bool {
        options.find("inputs").is_none_or(|inputs| (1.0..=MAX_INPUTS as f64).contains(&inputs))
    }
}

impl<T: Real> Layer<T> for LayerNorm {
    fn sizes(&self) -> Sizes {
        let width = self.width;
        Sizes { inputs: vec![width; self.inputs], output: width, weights: 2 * width, state: 0 }
    }

    forward_in_any_element!(run);

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, shared, column_sums, .. }, width) = (workspace, self.width);
        let (inputs, weight) = (Input::all_dense(pass.inputs)?, &pass.weights.values[..width]);
        let gradient = &*pass.output_gradient;
        let (normals, spare) =
            shared.reserve_with_slack(2 * gradient.len())?.split_at_mut(gradient.len());
        let mut wanted = pass.input_gradients.iter_mut().flatten();
        let first = wanted.next().map_or(spare, |first| &mut **first);

        let share = cpu.items_per_thread(pass.rows, 4 * ELEMENT_WORK * width) * width;
        let parts = normals.chunks_mut(share).zip(first.chunks_mut(share)).enumerate();
        cpu.for_each(parts, |(part, (normals, dx))| {
            let rows = normals.chunks_mut(width).zip(dx.chunks_mut(width));
            with_simd!(cpu.isa, T, |s| for (row, (normal, dx)) in rows.enumerate() {
                let start = part * share + row * width;
                let inverse = self.centre(s, &inputs, start, normal);
                lines::scale(s, normal, inverse);
                lines::copy(s, &gradient[start..], dx);
                lines::multiply(s, dx, weight);
                let each = T::of(-1.0 / width as f64);
                let mean = s.splat(lines::sum(s, dx) * each);
                let slope = s.splat(lines::dot(s, dx, normal) * each);
                for at in s.offsets(width) {
                    let centred = s.mul_add(s.read(normal, at), slope, s.add(s.read(dx, at), mean));
                    s.write(dx, at, s.mul(centred, s.splat(inverse)));
                }
            });
        });
        wanted.for_each(|other| copy_into(cpu, first, other));
        if self.frozen {
            return Ok(());
        }

        let columns = Columns { len: gradient.len(), span: width, sums_per_column: 2 };
        let totals = column_sums.compute(cpu, columns, |part, PartSums { stretch, totals }| {
            stretch.fill(T::ZERO);
            let (of_weight, of_bias) = stretch.split_at_mut(width);
            let rows = gradient[part.clone()].chunks(width).zip(normals[part].chunks(width));
            with_simd!(cpu.isa, T, |s| for (dy, normal) in rows {
                lines::add_products(s, dy, normal, of_weight);
                lines::add(s, dy, of_bias);
            });
            totals.iter_mut().zip(stretch).for_each(|(total, sum)| *total = sum.widen());
        })?;
        pass.weight_gradient.iter_mut().zip(totals).for_each(|(sum, &total)| *sum += T::of(total));
        Ok(())
    }
}
