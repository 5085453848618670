//! Layers that know where a row's steps lie. The steps of all rows are one tall matrix, so any other
//! layer takes them as its rows.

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

/// How many steps a layer's rows have: all as many as the option `steps`, or else each as many as
/// it has ids in a last input.
#[derive(Clone, Copy)]
struct Lengths(Option<usize>);

impl Lengths {
    /// `width` is that of the widest step.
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

    /// For a layer that makes a step of `output` values from each of `input`.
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

#[derive(Clone, Copy)]
enum Steps<'a> {
    Even(usize),
    Listed(&'a IdRows),
}

impl Steps<'_> {
    /// Where a row's elements lie, if each step has `width`.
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

/// Gives one part after another, each of the length that it is asked for.
fn cutter<'a, T>(mut rest: &'a [T]) -> impl FnMut(usize) -> &'a [T] {
    move |len| rest.split_off(..len).expect("it was sized for these parts")
}

fn cutter_mut<'a, T>(mut rest: &'a mut [T]) -> impl FnMut(usize) -> &'a mut [T] {
    move |len| rest.split_off_mut(..len).expect("it was sized for these parts")
}

fn strided<T>(values: &[T], [rows, columns]: [usize; 2], stride: usize) -> Matrix<'_, T> {
    let columns = Axis::Strided { len: columns, stride: 1 };
    Matrix::new(values, Axis::Strided { len: rows, stride }, columns)
}
