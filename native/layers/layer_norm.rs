//! Layer normalisation: `y = (x - mean) / √(variance + eps) · weight + bias` over each row. `x` is
//! the sum of the inputs, so that a residual connection before the layer can be fused into it.

use super::support::column_sums::{Columns, PartSums};
use super::{
    Backward, Declaration, Forward, Input, Layer, Needs, Options, Sizes, Workspace,
    forward_in_any_element,
};
use crate::cpu::{ELEMENT_WORK, copy_into, read_ahead};
use crate::error::{Result, require};
use crate::simd::lines::for_each_vector;
use crate::simd::{Element, Real, Simd, lines, with_simd};

const MAX_INPUTS: usize = 1 << 10;
/// The forward pass goes through the batch backwards, in runs of this many rows. Within a run it
/// goes forwards, so that prefetching works.
const RUN_ROWS: usize = 64;
/// This many rows go through each stage together, so that one row's arithmetic overlaps the wait
/// for another's mean or square root.
const GROUP_ROWS: usize = 4;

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

    /// Sums the inputs' rows that start at `first` into `row`, and returns its mean.
    #[inline(always)]
    fn add_inputs<T: Real, S: Simd<Elem = T>, V: Element<T>>(
        s: S,
        inputs: &[&[V]],
        first: usize,
        row: &mut [T],
    ) -> T {
        let x = &inputs[0][first..][..row.len()];
        for_each_vector!(s, row.len(), |at| {
            read_ahead(x, at);
            s.write(row, at, V::read(s, x, at));
        });
        for input in &inputs[1..] {
            let x = &input[first..][..row.len()];
            for_each_vector!(s, row.len(), |at| {
                read_ahead(x, at);
                s.write(row, at, s.add(V::read(s, x, at), s.read(row, at)));
            });
        }
        lines::sum(s, row) * T::of(1.0 / row.len() as f64)
    }

    /// Subtracts its `mean` from `row`, and returns the inverse of the standard deviation.
    #[inline(always)]
    fn centre<T: Real, S: Simd<Elem = T>>(&self, s: S, row: &mut [T], mean: T) -> T {
        for_each_vector!(s, row.len(), |at| s.write(
            row,
            at,
            s.sub(s.read(row, at), s.splat(mean))
        ));
        (lines::dot(s, row, row) * T::of(1.0 / self.width as f64) + T::of(self.eps)).sqrt().recip()
    }

    /// Normalises up to [`GROUP_ROWS`] rows, which start at element `first` of the inputs. `room`
    /// holds them in between.
    #[inline(always)]
    fn normalise<T: Real, S: Simd<Elem = T>, V: Element<T>>(
        &self,
        s: S,
        (inputs, first): (&[&[V]], usize),
        weights: &[T],
        room: &mut [T],
        output: &mut [V],
    ) {
        let (width, room) = (self.width, &mut room[..output.len()]);
        let (mut means, mut inverses) = ([T::ZERO; GROUP_ROWS], [T::ZERO; GROUP_ROWS]);
        for (at, row) in room.chunks_mut(width).enumerate() {
            means[at] = Self::add_inputs(s, inputs, first + at * width, row);
        }
        for (at, row) in room.chunks_mut(width).enumerate() {
            inverses[at] = self.centre(s, row, means[at]);
        }
        let (weight, bias) = (&weights[..width], &weights[width..][..width]);
        for ((row, y), inverse) in room.chunks(width).zip(output.chunks_mut(width)).zip(inverses) {
            let (row, y) = (&row[..width], &mut y[..width]);
            for_each_vector!(s, width, |at| {
                read_ahead(y, at);
                let normal = s.mul(s.read(row, at), s.splat(inverse));
                V::write(s, y, at, s.mul_add(normal, s.read(weight, at), s.read(bias, at)));
            });
        }
    }

    fn run<T: Real, V: Element<T>>(
        &self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, width) = (workspace, self.width);
        let inputs = Input::all_dense(pass.inputs)?;
        let share = cpu.items_per_thread(pass.rows, 2 * ELEMENT_WORK * width) * width;
        let parts = pass.output.chunks_mut(share).enumerate();
        cpu.try_for_each_with(scratch, parts, |scratch, (part, y)| {
            let room = scratch.values.reserve(GROUP_ROWS * width)?;
            // The runs go in reverse, because the previous layer has left the end of the batch in
            // the cache, and the next will begin at its start.
            let runs = y.chunks_mut(RUN_ROWS * width).enumerate().rev();
            with_simd!(cpu.isa, T, |s| for (run, y) in runs {
                for (group, y) in y.chunks_mut(GROUP_ROWS * width).enumerate() {
                    let first = part * share + (run * RUN_ROWS + group * GROUP_ROWS) * width;
                    self.normalise(s, (&inputs, first), pass.weights.values, room, y);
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
                let mean = Self::add_inputs(s, &inputs, start, normal);
                let inverse = self.centre(s, normal, mean);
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
