//! Copies and sums of whole slices, divided among a network's threads.
//!
//! `with_simd!` compiles a loop for the CPU's instruction set. These loops are plain enough for the
//! compiler to vectorise, so they ignore the `_s` with which others call SIMD operations.

use super::{Cpu, ELEMENT_WORK};
use crate::simd::{Real, with_simd};

/// Adds `values` to `totals` and leaves zeros behind. Training uses it to sum a float gradient over
/// many batches in double precision.
pub fn drain_into<T: Real>(cpu: &Cpu, values: &mut [T], totals: &mut [f64]) {
    let per_thread = cpu.items_per_thread(values.len(), ELEMENT_WORK);
    let parts = values.chunks_mut(per_thread).zip(totals.chunks_mut(per_thread));
    cpu.for_each(parts, |(values, totals)| {
        with_simd!(cpu.isa, T, |_s| for (value, total) in values.iter_mut().zip(totals) {
            *total += std::mem::take(value).widen();
        });
    });
}

pub fn copy_into<T: Real>(cpu: &Cpu, source: &[T], target: &mut [T]) {
    let per_thread = cpu.items_per_thread(source.len(), ELEMENT_WORK);
    let parts = source.chunks(per_thread).zip(target.chunks_mut(per_thread));
    cpu.for_each(parts, |(source, target)| {
        target.copy_from_slice(source);
    });
}

pub fn add_into<T: Real>(cpu: &Cpu, values: &[T], sums: &mut [T]) {
    let per_thread = cpu.items_per_thread(values.len(), ELEMENT_WORK);
    cpu.for_each(values.chunks(per_thread).zip(sums.chunks_mut(per_thread)), |(values, sums)| {
        with_simd!(cpu.isa, T, |_s| for (sum, &value) in sums.iter_mut().zip(values) {
            *sum += value;
        });
    });
}
