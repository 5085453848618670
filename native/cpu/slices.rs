//! Copies and sums of whole slices, divided among a network's threads.

use super::{Cpu, ELEMENT_WORK};
use crate::simd::{Real, with_simd};

/// Adds `values` to `totals` and leaves zeros behind.
pub fn drain_into<T: Real>(cpu: &Cpu, values: &mut [T], totals: &mut [f64]) {
    let share = cpu.items_per_thread(values.len(), ELEMENT_WORK);
    cpu.for_each(values.chunks_mut(share).zip(totals.chunks_mut(share)), |(values, totals)| {
        with_simd!(cpu.isa, T, |_s| for (value, total) in values.iter_mut().zip(totals) {
            *total += std::mem::take(value).widen();
        });
    });
}

pub fn copy_into<T: Real>(cpu: &Cpu, source: &[T], target: &mut [T]) {
    let share = cpu.items_per_thread(source.len(), ELEMENT_WORK);
    cpu.for_each(source.chunks(share).zip(target.chunks_mut(share)), |(source, target)| {
        target.copy_from_slice(source);
    });
}

pub fn add_into<T: Real>(cpu: &Cpu, values: &[T], sums: &mut [T]) {
    let share = cpu.items_per_thread(values.len(), ELEMENT_WORK);
    cpu.for_each(values.chunks(share).zip(sums.chunks_mut(share)), |(values, sums)| {
        with_simd!(cpu.isa, T, |_s| for (sum, &value) in sums.iter_mut().zip(values) {
            *sum += value;
        });
    });
}
