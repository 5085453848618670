//! Layers that work along sequences, such as attention and LSTMs.
//!
//! A *row* of a batch is one sequence, and a *step* is the vector at one of its positions, such as
//! a token's. The steps of all rows lie end to end, without padding, as one tall matrix. Only the
//! layers here know where each row starts. Any other layer treats each step as a row of its own.

mod attention;
mod image_steps;
mod neighbours;
mod pooling;
mod positions;
mod recurrent;

use std::ops::Range;

pub use attention::{Attention, FirstAttention};
pub use image_steps::ImageSteps;
pub use neighbours::Neighbours;
pub use pooling::StepPooling;
pub use positions::Positions;
pub use recurrent::{Gru, Lstm, Recurrent};

use super::support::ids::IdRows;
use super::{Input, Needs, Options, Sizes, Takes};
use crate::error::{Result, element_count, require};
use crate::gemm::{Axis, Matrix};
use crate::simd::Real;

/// Where a layer learns the lengths of its rows. With the option `steps`, every row has that many.
/// Otherwise the layer's last input is rows of ids, and a row has one step for each of its ids.
#[derive(Clone, Copy)]
struct Lengths(Option<usize>);

impl Lengths {
    /// `width` is the most values that the layer stores for one step. It is only checked for
    /// overflow.
    fn new(options: &Options, width: usize) -> Result<Self> {
        let steps = options.optional_count("steps")?;
        require!(steps != Some(0), "the option 'steps' must be above 0");
        require!(
            !options.flag("sequence") || steps.is_none(),
            "rows that vary in length have no number of steps; set 'sequence' or 'steps', not both"
        );
        element_count(&[steps.unwrap_or(1), width])?;
        Ok(Self(steps))
    }

    fn needs(options: &Options) -> Needs {
        let takes = if options.find("steps").is_some() { Takes::Dense } else { Takes::Steps };
        Needs { takes, rereads_inputs: true, ..Needs::default() }
    }

    /// The sizes of a layer that turns each step of `input` values into one of `output` values.
    fn sizes(self, input: usize, output: usize) -> Sizes {
        match self.0 {
            Some(steps) => {
                Sizes { inputs: vec![steps * input], output: steps * output, ..Sizes::default() }
            }
            None => Sizes { inputs: vec![input, 0], output, ..Sizes::default() },
        }
    }

    fn in_pass<'a, T: Real, V: Copy>(self, inputs: &[Input<'a, T, V>]) -> Result<Steps<'a>> {
        self.0.map_or_else(|| inputs[1].ids().map(Steps::Listed), |steps| Ok(Steps::Even(steps)))
    }
}

/// The lengths of the rows in one pass.
#[derive(Clone, Copy)]
enum Steps<'a> {
    /// Every row has this many steps.
    Even(usize),
    /// Each row has one step for each of its ids.
    Listed(&'a IdRows),
}

impl Steps<'_> {
    /// Where a row's elements lie in the batch, if each step has `width` of them.
    fn of(self, row: usize, width: usize) -> Range<usize> {
        let before = |rows: usize| match self {
            Self::Even(steps) => rows * steps,
            Self::Listed(ids) => ids.span(0..rows).len(),
        };
        before(row) * width..before(row + 1) * width
    }

    /// Each row's number and its part of `values`.
    fn split<T>(
        self,
        rows: usize,
        width: usize,
        mut values: &mut [T],
    ) -> impl ExactSizeIterator<Item = (usize, &mut [T])> {
        (0..rows).map(move |row| {
            (row, values.split_off_mut(..self.of(row, width).len()).expect("the caller sized them"))
        })
    }
}

/// Returns a function that cuts the next `len` values off the front of a slice.
fn cutter<'a, T>(mut rest: &'a [T]) -> impl FnMut(usize) -> &'a [T] {
    move |len| rest.split_off(..len).expect("it was sized for these parts")
}

fn cutter_mut<'a, T>(mut rest: &'a mut [T]) -> impl FnMut(usize) -> &'a mut [T] {
    move |len| rest.split_off_mut(..len).expect("it was sized for these parts")
}

/// A view of a matrix whose rows start `stride` elements apart.
fn strided<T>(values: &[T], [rows, columns]: [usize; 2], stride: usize) -> Matrix<'_, T> {
    let columns = Axis::Strided { len: columns, stride: 1 };
    Matrix::new(values, Axis::Strided { len: rows, stride }, columns)
}
