//! Pools the steps (positions) of each sequence into one vector, as a text encoder does with its
//! tokens. An empty sequence gives zeros.

use std::ops::Range;

use super::{Lengths, Steps};
use crate::error::Result;
use crate::layers::support::epilogue::add_rows;
use crate::layers::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::simd::{Real, lines, with_simd};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    First,
    Last,
    Max,
    Mean,
    /// The sum divided by the square root of the number of steps.
    Root,
}

pub struct StepPooling {
    lengths: Lengths,
    width: usize,
    mode: Mode,
    /// How many steps at the start of each sequence are left out.
    skipped: usize,
}

impl StepPooling {
    pub fn new(options: &Options) -> Result<Self> {
        let named = [
            ("first", Mode::First),
            ("last", Mode::Last),
            ("max", Mode::Max),
            ("mean", Mode::Mean),
            ("root", Mode::Root),
        ];
        let mode = options.one_of(&named).unwrap_or(Mode::Mean);
        let (width, skipped) = (options.size("width")?, options.optional_count("skipped")?);
        Ok(Self {
            lengths: Lengths::new(options, width)?,
            width,
            mode,
            skipped: skipped.unwrap_or(0),
        })
    }

    /// The range of the input that is pooled for a row, and the factor for each step in it.
    fn pooled<T: Real>(&self, steps: Steps, row: usize) -> (Range<usize>, T) {
        let Range { start, end } = steps.of(row, self.width);
        let start = end.min(start + self.skipped * self.width);
        let (count, one) =
            (((end - start) / self.width).max(1) as f64, self.width.min(end - start));
        match self.mode {
            Mode::First => (start..start + one, T::one()),
            Mode::Last => (end - one..end, T::one()),
            Mode::Max => (start..end, T::one()),
            Mode::Mean => (start..end, T::of(1.0 / count)),
            Mode::Root => (start..end, T::of(1.0 / count.sqrt())),
        }
    }

    /// The index of each column's first maximum. NaN counts as larger than any number.
    fn winners<T: Real>(&self, values: &[T]) -> impl Iterator<Item = usize> {
        (0..self.width.min(values.len())).map(move |column| {
            let beats = |at: usize, best: usize| values[at] > values[best] || values[at].is_nan();
            let steps = (column..values.len()).step_by(self.width);
            steps.fold(column, |best, at| if beats(at, best) { at } else { best })
        })
    }
}

impl Declaration for StepPooling {
    fn needs(options: &Options) -> Needs {
        Needs { pools_steps: true, ..Lengths::needs(options) }
    }
}

impl<T: Real> Layer<T> for StepPooling {
    fn sizes(&self) -> Sizes {
        Sizes { output: self.width, ..self.lengths.sizes(self.width, self.width) }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        pass.output.fill(T::ZERO);
        for (row, y) in pass.output.chunks_mut(self.width).enumerate() {
            let (span, weight) = self.pooled(steps, row);
            let x = &x[span];
            if self.mode == Mode::Max {
                y.iter_mut().zip(self.winners(x)).for_each(|(y, at)| *y = x[at]);
            } else {
                with_simd!(workspace.cpu.isa, T, |s| {
                    add_rows(s, x, y);
                    lines::scale(s, y, weight);
                });
            }
        }
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let (steps, x) = (self.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        input_gradient.fill(T::ZERO);
        for (row, dy) in pass.output_gradient.chunks(self.width).enumerate() {
            let (span, weight) = self.pooled(steps, row);
            let dx = &mut input_gradient[span.clone()];
            if self.mode == Mode::Max {
                self.winners(&x[span]).zip(dy).for_each(|(at, &dy)| dx[at] = dy);
            } else {
                with_simd!(workspace.cpu.isa, T, |s| for dx in dx.chunks_mut(self.width) {
                    lines::add_scaled(s, dy, weight, dx);
                });
            }
        }
        Ok(())
    }
}
