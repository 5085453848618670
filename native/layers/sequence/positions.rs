//! A learned position embedding. It adds to each step of a sequence the vector for that step's
//! position.

use super::{Lengths, Steps};
use crate::error::{Result, require};
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, forward_in_any_element,
};
use crate::simd::{Element, Real, lines, with_simd};

/// Its weights are `count` vectors of `width` values, one for each position.
pub struct Positions {
    lengths: Lengths,
    count: usize,
    width: usize,
    /// The id of the padding token, for positions that are numbered as in RoBERTa. Other tokens
    /// count from this id plus one. A padding token takes the id as its position, whose vector is
    /// not trained.
    padding: Option<usize>,
    frozen: bool,
}

impl Positions {
    pub fn new(options: &Options) -> Result<Self> {
        let (count, width) = (options.size("count")?, options.size("width")?);
        let padding = options.optional_count("paddingIndex")?;
        require!(padding.is_none_or(|id| id < count), "'paddingIndex' must be below the count");
        let (lengths, frozen) = (Lengths::new(options, width)?, options.flag("frozen"));
        Ok(Self { lengths, count, width, padding, frozen })
    }

    /// The position of each of a row's steps.
    fn of_row(&self, steps: Steps, row: usize) -> Result<impl Iterator<Item = usize>> {
        let (len, mut next) = (steps.of(row, 1).len(), self.padding.map_or(0, |id| id + 1));
        let room = self.count - next;
        require!(
            len <= room,
            "a row has {len} steps, but its position embedding has room for {room}; shorten the row, \
             or raise the count"
        );
        let ids = if let Steps::Listed(ids) = steps { ids.of(row..row + 1) } else { &[] };
        Ok((0..len).map(move |step| match self.padding {
            Some(id) if ids.get(step) == Some(&(id as i32)) => id,
            _ => {
                next += 1;
                next - 1
            }
        }))
    }

    fn run<T: Real, V: Element<T>>(
        &self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let (steps, width) = (self.lengths.in_pass(pass.inputs)?, self.width);
        let x = pass.inputs[0].dense()?;
        for (row, y) in steps.split(pass.rows, width, pass.output) {
            let placed = self.of_row(steps, row)?.zip(y.chunks_mut(width));
            let placed = placed.zip(x[steps.of(row, width)].chunks(width));
            with_simd!(workspace.cpu.isa, T, |s| for ((position, y), x) in placed {
                let learned = &pass.weights.values[position * width..];
                for at in s.offsets(width) {
                    V::write(s, y, at, s.add(s.read(learned, at), V::read(s, x, at)));
                }
            });
        }
        Ok(())
    }
}

impl Declaration for Positions {
    fn needs(options: &Options) -> Needs {
        Needs { offers_bfloat16: true, ..Lengths::needs(options) }
    }
}

impl<T: Real> Layer<T> for Positions {
    fn sizes(&self) -> Sizes {
        Sizes { weights: self.count * self.width, ..self.lengths.sizes(self.width, self.width) }
    }

    forward_in_any_element!(run);

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (steps, width) = (self.lengths.in_pass(pass.inputs)?, self.width);
        if let Some(input_gradient) = &mut pass.input_gradients[0] {
            input_gradient.copy_from_slice(pass.output_gradient);
        }
        if self.frozen {
            return Ok(());
        }
        for (row, dy) in steps.split(pass.rows, width, pass.output_gradient) {
            let placed = self.of_row(steps, row)?.zip(dy.chunks(width));
            with_simd!(workspace.cpu.isa, T, |s| for (position, dy) in placed {
                if Some(position) != self.padding {
                    lines::add(s, dy, &mut pass.weight_gradient[position * width..][..width]);
                }
            });
        }
        Ok(())
    }
}
