//! The *epilogue* of a linear layer or a convolution: the bias and the activation that follow its
//! matrix product, and their backward passes.

use ndarray::Axis;

use super::column_sums::{ColumnSums, Columns, PartSums};
use crate::cpu::{Cpu, ELEMENT_WORK, prefetch};
use crate::error::{Result, require};
use crate::layers::{kept, matrix_mut};
use crate::simd::{Activation, Element, Isa, MAX_LANES, Real, Simd, lines, with_simd};

/// Roughly how many of a thread's values ahead [`revert_and_add`] prefetches.
const VALUES_AHEAD: usize = 1024;

/// Turns the gradient at the activation's output into that at its input, in place.
pub fn revert_activation<T: Real>(
    cpu: &Cpu,
    activation: Activation,
    output: Option<&[T]>,
    gradient: &mut [T],
) -> Result<()> {
    require!(!activation.is_curve(), "a layer that ends in {activation:?} serves inference alone");
    if activation != Activation::Identity {
        let output = kept(output)?;
        let share = cpu.items_per_thread(output.len(), ELEMENT_WORK);
        cpu.for_each(output.chunks(share).zip(gradient.chunks_mut(share)), |(output, gradient)| {
            with_simd!(cpu.isa, T, |s| activation.revert(s, output, gradient));
        });
    }
    Ok(())
}

/// [`revert_activation`] and then [`add_rows`], in one pass in which threads take columns.
pub fn revert_and_add<T: Real>(
    cpu: &Cpu,
    activation: Activation,
    output: Option<&[T]>,
    gradient: &mut [T],
    bias_gradient: &mut [T],
) -> Result<()> {
    let width = bias_gradient.len();
    if width < 2 * MAX_LANES || activation.is_curve() {
        revert_activation(cpu, activation, output, gradient)?;
        with_simd!(cpu.isa, T, |s| add_rows(s, gradient, bias_gradient));
        return Ok(());
    }
    let output = if activation == Activation::Identity { None } else { Some(kept(output)?) };
    let rows = gradient.len() / width;
    let share = MAX_LANES
        * cpu.items_per_thread(width.div_ceil(MAX_LANES), MAX_LANES * rows * ELEMENT_WORK);
    let ahead = width * VALUES_AHEAD.div_ceil(share);
    let mut gradient = matrix_mut(gradient, width);
    let parts = gradient.axis_chunks_iter_mut(Axis(1), share).zip(bias_gradient.chunks_mut(share));
    cpu.for_each(parts.enumerate(), |(part, (mut gradient, sums))| {
        with_simd!(
            cpu.isa,
            T,
            |s| for (row, line) in gradient.rows_mut().into_iter().enumerate() {
                let line = line.into_slice().expect("a row's values lie together");
                // The hardware does not follow a walk that skips the other threads' columns.
                for at in (0..line.len()).step_by(64 / size_of::<T>()) {
                    prefetch(line.as_ptr().wrapping_add(ahead + at));
                }
                if let Some(output) = output {
                    activation.revert(s, &output[row * width + part * share..], line);
                }
                lines::add(s, line, sums);
            }
        );
    });
    Ok(())
}

/// Adds every row of `gradient` to `bias_gradient`, which is empty for a layer with no bias.
#[inline(always)]
pub fn add_rows<S: Simd, V: Element<S::Elem>>(s: S, gradient: &[V], bias_gradient: &mut [S::Elem]) {
    let width = bias_gradient.len();
    if width == 0 {
        return;
    }
    // Summing a few rows in a register spares stores, and rounds less than one long chain.
    for rows in gradient.chunks(16 * width) {
        for at in s.offsets(width) {
            let mut sum = s.constant(0.0);
            for row in rows.chunks_exact(width) {
                sum = s.add(sum, V::read(s, row, at));
            }
            s.write(bias_gradient, at, s.add(s.read(bias_gradient, at), sum));
        }
    }
}

/// [`add_rows`] on all threads.
pub(in crate::layers) fn add_all_rows<T: Real>(
    cpu: &Cpu,
    column_sums: &mut ColumnSums<T>,
    gradient: &[T],
    bias_gradient: &mut [T],
) -> Result<()> {
    if bias_gradient.is_empty() {
        return Ok(());
    }
    let columns = Columns { len: gradient.len(), span: bias_gradient.len(), sums_per_column: 1 };
    let totals = column_sums.compute(cpu, columns, |part, PartSums { stretch, totals }| {
        stretch.fill(T::ZERO);
        with_simd!(cpu.isa, T, |s| add_rows(s, &gradient[part], stretch));
        totals.iter_mut().zip(stretch).for_each(|(total, sum)| *total = sum.widen());
    })?;
    bias_gradient.iter_mut().zip(totals).for_each(|(sum, &total)| *sum += T::of(total));
    Ok(())
}

/// Adds the bias, if there is one, to each row, and applies the activation.
pub fn finish<T: Real>(isa: Isa, bias: &[T], activation: Activation, output: &mut [T]) {
    with_simd!(isa, T, |s| {
        if !bias.is_empty() {
            for row in output.chunks_mut(bias.len()) {
                row.iter_mut().zip(bias).for_each(|(value, &bias)| *value += bias);
            }
        }
        activation.apply(s, output);
    });
}
