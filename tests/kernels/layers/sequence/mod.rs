//! Layers over sequences, on rows of equal and of varying lengths.

pub mod attention;
mod image_steps;
mod neighbours;
mod pooling;
mod positions;
mod recurrent;

use firesteel::simd::{Isa, Real};

use crate::harness::Rig;

/// Rows of one length have it as an option.
fn rig<T: Real>(
    isa: Isa,
    threads: usize,
    kind: &str,
    options: &[(&str, f64)],
    lengths: &[usize],
) -> Rig<T> {
    if lengths.iter().all(|&len| len == lengths[0]) {
        return Rig::new(isa, threads, kind, &[options, &[("steps", lengths[0] as f64)]].concat());
    }
    let mut rig = Rig::new(isa, threads, kind, options);
    rig.lengths = Some(lengths.to_vec());
    rig
}

/// What `each` makes of every row's steps, end to end.
pub fn by_row(
    x: &[f64],
    width: usize,
    lengths: &[usize],
    each: impl Fn(&[&[f64]]) -> Vec<f64>,
) -> Vec<f64> {
    let mut steps = x.chunks(width);
    lengths.iter().flat_map(|&len| each(&Vec::from_iter(steps.by_ref().take(len)))).collect()
}
