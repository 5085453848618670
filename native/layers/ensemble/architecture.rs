//! The sizes of an [`Ensemble`](super::Ensemble) of multilayer perceptrons, and where the values of
//! each perceptron, or *member*, lie in the input, the output and the weights.

use std::ops::Range;

use crate::error::{Result, element_count, require};
use crate::layers::{Options, Sizes};
use crate::simd::Real;

// These limits keep the sizes below from overflowing. No default comes near them.
const MAX_MEMBERS: usize = 256;
const MAX_LEVELS: usize = 6;
const MAX_DEPTH: usize = 16;

/// Each level of a number's embedding has this many times the intervals of the one before.
const REFINEMENT: usize = 4;

/// The shape that all members share.
pub struct Architecture {
    pub members: usize,
    /// The number of *places*: numeric inputs between 0 and 1, each of which is embedded as
    /// `place_width` values.
    pub places: usize,
    pub place_width: usize,
    /// The number of resolutions whose sum is a number's embedding.
    pub levels: usize,
    /// The number of inputs that are used as they are.
    pub plain: usize,
    /// The number of embedding tables. Each gives every member `table_width` values.
    pub tables: usize,
    pub table_width: usize,
    /// The number of units in each hidden layer.
    pub width: usize,
    /// The number of hidden layers.
    pub depth: usize,
    /// The number of outputs of one member.
    pub outputs: usize,
    /// The probability with which training drops a hidden unit.
    pub dropout: f64,
    /// Whether the output is the members' mean. Otherwise it is their outputs one after another.
    pub averaged: bool,
    /// Whether the backward pass leaves out the gradients of the weights.
    pub frozen: bool,
    /// For each parameter, the first member's part: the levels, the scale, and each layer's weight
    /// and bias. The other members' parts follow it.
    parameters: Vec<Range<usize>>,
}

/// One member's part of each parameter, or of its gradient.
pub struct Parameters<P> {
    /// The table of the numeric embeddings at each resolution.
    pub levels: Vec<P>,
    /// A factor for each input of the first layer.
    pub scale: P,
    /// Each linear layer's weight and bias.
    pub layers: Vec<[P; 2]>,
}

impl Architecture {
    /// Reads and checks the layer's `options`.
    pub fn new(options: &Options) -> Result<Self> {
        let mut architecture = Self {
            members: options.size("members")?,
            places: options.count("places")?,
            place_width: options.size("placeWidth")?,
            levels: options.count("levels")?,
            plain: options.count("plain")?,
            tables: options.count("tables")?,
            table_width: options.size("tableWidth")?,
            width: options.size("width")?,
            depth: options.size("depth")?,
            outputs: options.size("outputs")?,
            dropout: options.real("dropout")?,
            averaged: options.flag("averaged"),
            frozen: options.flag("frozen"),
            parameters: Vec::new(),
        };
        architecture.check()?;
        architecture.parameters = architecture.lay_out()?;
        Ok(architecture)
    }

    /// Refuses sizes that are out of range or that contradict each other.
    fn check(&self) -> Result<()> {
        require!(
            self.members <= MAX_MEMBERS && self.levels <= MAX_LEVELS && self.depth <= MAX_DEPTH,
            "an ensemble has at most {MAX_MEMBERS} members, {MAX_LEVELS} levels and {MAX_DEPTH} layers"
        );
        require!((self.places == 0) == (self.levels == 0), "places and levels go together");
        require!(
            (1..=i32::MAX as usize).contains(&self.features()),
            "an ensemble's members need from 1 to {} inputs",
            i32::MAX
        );
        require!(
            (0.0..1.0).contains(&self.dropout),
            "dropout must be from 0 to under 1, but got {}",
            self.dropout
        );
        Ok(())
    }

    /// Computes `parameters`. The weights hold each parameter of all members before the next one.
    fn lay_out(&self) -> Result<Vec<Range<usize>>> {
        let levels = (0..self.levels).map(|level| [self.embedded(), intervals(level) + 1]);
        let layers = (0..=self.depth).flat_map(|layer| {
            [[self.outputs_of(layer), self.inputs_of(layer)], [self.outputs_of(layer), 1]]
        });
        let (mut parameters, mut start) = (Vec::new(), 0);
        for shape in levels.chain([[self.features(), 1]]).chain(layers) {
            let len = element_count(&shape)?;
            require!(len <= i32::MAX as usize, "a member's parameter of {len} values is too large");
            parameters.push(start..start + len);
            start += self.members * len;
        }
        Ok(parameters)
    }

    /// The lengths of an input row, an output row and the weights of the whole ensemble.
    pub fn sizes(&self) -> Sizes {
        let weights = self.members * self.parameters.iter().map(Range::len).sum::<usize>();
        let output = if self.averaged { self.outputs } else { self.members * self.outputs };
        Sizes { inputs: vec![self.input_size()], output, weights, state: 0 }
    }

    /// The length of an input row, which has the table vectors of all members.
    pub fn input_size(&self) -> usize {
        self.places + self.plain + self.members * self.looked_up()
    }

    /// The length of a member's embeddings of all places.
    pub fn embedded(&self) -> usize {
        self.places * self.place_width
    }

    /// The length of a member's vectors from all tables.
    pub fn looked_up(&self) -> usize {
        self.tables * self.table_width
    }

    /// What a member's first layer reads: the embedded, the plain and the looked-up values.
    pub fn features(&self) -> usize {
        self.embedded() + self.plain + self.looked_up()
    }

    /// The number of inputs of a linear layer. The first layer is 0.
    pub fn inputs_of(&self, layer: usize) -> usize {
        if layer == 0 { self.features() } else { self.width }
    }

    /// The number of outputs of a linear layer. Layer `depth` is the output layer.
    pub fn outputs_of(&self, layer: usize) -> usize {
        if layer == self.depth { self.outputs } else { self.width }
    }

    /// The range of an input row that has a member's vector from one table.
    pub fn table_range(&self, member: usize, table: usize) -> Range<usize> {
        let start = self.places + self.plain + (table * self.members + member) * self.table_width;
        start..start + self.table_width
    }

    /// One member's slices of the ensemble's `weights`.
    pub fn of_member<'a, T>(&self, weights: &'a [T], member: usize) -> Parameters<&'a [T]> {
        let part =
            |first: &Range<usize>| &weights[first.start + member * first.len()..][..first.len()];
        self.named(self.parameters.iter().map(part))
    }

    /// Splits the gradient of the weights among the members, so that their threads can write at
    /// once.
    pub fn by_member<'a, T>(&self, mut values: &'a mut [T]) -> Vec<Parameters<&'a mut [T]>> {
        let mut all = Vec::from_iter((0..self.members).map(|_| Vec::new()));
        for first in &self.parameters {
            for parts in &mut all {
                parts.push(values.split_off_mut(..first.len()).expect("the caller has sized them"));
            }
        }
        all.into_iter().map(|parts| self.named(parts.into_iter())).collect()
    }

    /// Sorts one member's `parts`, which come in the order of `parameters`, into their fields.
    fn named<P>(&self, mut parts: impl Iterator<Item = P>) -> Parameters<P> {
        let mut next = || parts.next().expect("there is a part for each parameter");
        Parameters {
            levels: (0..self.levels).map(|_| next()).collect(),
            scale: next(),
            layers: (0..=self.depth).map(|_| [next(), next()]).collect(),
        }
    }

    /// Combines the members' outputs. `results` has all rows of one member, and then those of the
    /// next.
    pub fn join_outputs<T: Real>(&self, results: &[T], output: &mut [T]) {
        let by_member = results.chunks(results.len() / self.members);
        if self.averaged {
            output.fill(T::ZERO);
            for values in by_member {
                output.iter_mut().zip(values).for_each(|(sum, &value)| *sum += value);
            }
            output.iter_mut().for_each(|sum| *sum /= T::of(self.members as f64));
        } else {
            for (member, values) in by_member.enumerate() {
                let rows = output.chunks_mut(self.members * self.outputs);
                for (row, values) in rows.zip(values.chunks(self.outputs)) {
                    row[member * self.outputs..][..self.outputs].copy_from_slice(values);
                }
            }
        }
    }

    /// The gradient of [`join_outputs`](Self::join_outputs) for one member.
    pub fn split_gradient<T: Real>(&self, gradient: &[T], member: usize, target: &mut [T]) {
        // A mean gives every member an equal share of the gradient. Otherwise each has its own
        // columns.
        let (stride, first, factor) = match self.averaged {
            true => (self.outputs, 0, 1.0 / self.members as f64),
            false => (self.members * self.outputs, member * self.outputs, 1.0),
        };
        for (target, row) in target.chunks_mut(self.outputs).zip(gradient.chunks(stride)) {
            target
                .iter_mut()
                .zip(&row[first..])
                .for_each(|(target, &value)| *target = value * T::of(factor));
        }
    }

    /// Writes the input gradient. `by_member` has each member's gradient of its table embeddings,
    /// row by row.
    pub fn join_gradients<'a, T: Real>(
        &self,
        by_member: impl Iterator<Item = &'a [T]> + Clone,
        gradient: &mut [T],
    ) {
        for (at, row) in gradient.chunks_mut(self.input_size()).enumerate() {
            row[..self.places + self.plain].fill(T::ZERO);
            for (member, values) in by_member.clone().enumerate() {
                let values = &values[at * self.looked_up()..][..self.looked_up()];
                for (table, values) in values.chunks(self.table_width).enumerate() {
                    row[self.table_range(member, table)].copy_from_slice(values);
                }
            }
        }
    }
}

/// The number of equal intervals into which a level divides the range from 0 to 1.
pub fn intervals(level: usize) -> usize {
    REFINEMENT.pow(level as u32 + 1)
}
