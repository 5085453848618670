//! Parameter groups: which weights are trained, and the factors on the learning rate and weight
//! decay of each.
//!
//! The *dense weights* are a network's flat weight tensor. Embedding tables are stored apart from
//! it, and each is a group of its own.

use std::ops::Range;

use crate::error::{Result, require};

/// A group's multipliers for the optimiser's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factors {
    /// Multiplies the learning rate, also where decoupled weight decay uses it.
    pub rate: f64,
    /// Multiplies both the decoupled weight decay and the L2 penalty.
    pub decay: f64,
}

/// A range of the dense weights that is trained, with its factors.
#[derive(Clone)]
pub struct Span {
    pub range: Range<usize>,
    pub factors: Factors,
}

/// Everything that an optimiser trains. Dense weights outside its spans are frozen.
pub struct Groups {
    spans: Vec<Span>,
    joined: Vec<Span>,
    tables: Vec<Factors>,
}

impl Groups {
    pub fn new(spans: Vec<Span>, tables: Vec<Factors>) -> Result<Self> {
        require!(
            spans.iter().flat_map(|span| [span.range.start, span.range.end]).is_sorted(),
            "the trained spans must be in order, and must not overlap"
        );
        for Factors { rate, decay } in spans.iter().map(|span| &span.factors).chain(&tables) {
            require!(
                [rate, decay].iter().all(|factor| factor.is_finite() && **factor >= 0.0),
                "rate and decay factors must be finite and 0 or more, but got {rate} and {decay}"
            );
        }
        let mut joined = spans.clone();
        joined.dedup_by(|next, last| {
            let joins = last.range.end == next.range.start && last.factors == next.factors;
            if joins {
                last.range.end = next.range.end;
            }
            joins
        });
        Ok(Self { spans, joined, tables })
    }

    /// The spans as the caller gave them. The threads divide each one evenly.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The spans with adjacent ones merged if their factors are equal, so that no sum depends on
    /// where the caller cut them.
    pub fn joined(&self) -> &[Span] {
        &self.joined
    }

    /// The factors of each trained table.
    pub fn tables(&self) -> &[Factors] {
        &self.tables
    }

    /// The number of dense weights up to the last trained one.
    pub fn weights_len(&self) -> usize {
        self.spans.last().map_or(0, |span| span.range.end)
    }

    /// The number of dense weights that are trained.
    pub fn trained_len(&self) -> usize {
        self.spans.iter().map(|span| span.range.len()).sum()
    }
}
