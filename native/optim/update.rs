//! The loops of an optimiser step. They apply a [`Rule`] to a range of the network's flat weight
//! tensor (the *dense* weights), or to the rows of an embedding table that have a gradient (the
//! *touched* rows).
//!
//! The rule keeps `SLOTS` values of state for each weight, such as Adam's two moments. A table's
//! `slot` is something else: a row's position among the rows in memory.

use std::array::from_fn;

use super::TrainedTable;
use super::rules::Rule;
use crate::cpu::{Cpu, ELEMENT_WORK, SharedSlice};
use crate::simd::{Real, with_simd};
use crate::table::{prefetch_row, upcoming};

/// The settings of one optimiser step for one parameter group.
#[derive(Clone, Copy)]
pub struct Update<R: Rule<SLOTS>, const SLOTS: usize> {
    pub rule: R,
    /// What the rule has computed from the learning rate and the step's number.
    pub step: R::Step,
    /// The coefficient of the L2 penalty.
    pub l2: f64,
    /// The factor by which clipping scales the gradient.
    pub clip: f64,
    /// The factor by which weight decay scales a weight.
    pub decay_factor: f64,
}

impl<R: Rule<SLOTS>, const SLOTS: usize> Update<R, SLOTS> {
    /// Updates a range of dense weights, and zeroes their gradient. It splits the range's state off
    /// the front of each slice in `state`.
    pub fn dense<T: Real>(
        &self,
        cpu: &Cpu,
        weights: &mut [T],
        gradient: &mut [T],
        state: &mut [&mut [T]; SLOTS],
    ) {
        let per_thread = cpu.items_per_thread(weights.len(), ELEMENT_WORK);
        let parts = weights.chunks_mut(per_thread).zip(gradient.chunks_mut(per_thread));
        let parts = parts.map(|(weights, gradient)| {
            let chunk_state = state.each_mut().map(|values| take_front(values, weights.len()));
            (weights, gradient, chunk_state)
        });
        cpu.for_each(parts, |(weights, gradient, state)| {
            with_simd!(cpu.isa, T, |_s| self.apply(weights, gradient, state));
        });
    }

    /// Updates a table's touched rows, and clears its gradient.
    pub fn rows<T: Real>(&self, cpu: &Cpu, trained: &mut TrainedTable<T>) {
        let width = trained.table.shape().width;
        let state_width = SLOTS * width;
        let (weights, state) = (SharedSlice::new(trained.weights), SharedSlice::new(trained.state));
        let weights_at = |slot: usize| weights.checked_ptr(slot * width, width);
        let state_at = |slot: usize| state.checked_ptr(slot * state_width, state_width);
        let touched = trained.table.gradient_mut().touched();
        let per_thread = cpu.items_per_thread(touched.slots.len(), width * ELEMENT_WORK);
        // `sums` has each touched row's gradient, in the order of `slots`.
        let parts =
            touched.slots.chunks(per_thread).zip(touched.sums.chunks_mut(per_thread * width));
        cpu.for_each(parts, |(slots, sums)| {
            with_simd!(cpu.isa, T, |_s| for (at, gradient) in sums.chunks_mut(width).enumerate() {
                for slot in upcoming(slots, at) {
                    prefetch_row(weights_at(slot), width);
                    prefetch_row(state_at(slot), state_width);
                }
                let slot = slots[at] as usize;
                // SAFETY: `checked_ptr` has checked both ranges. No row is among the touched ones twice,
                // so no other slice overlaps these.
                let (weights, mut state) = unsafe {
                    (
                        std::slice::from_raw_parts_mut(weights_at(slot), width),
                        std::slice::from_raw_parts_mut(state_at(slot), state_width),
                    )
                };
                self.apply(weights, gradient, from_fn(|_| take_front(&mut state, width)));
            });
        });
        trained.table.gradient_mut().clear();
    }

    /// Updates these weights. It takes `self` by value, so that the compiler knows that no store
    /// changes the factors.
    #[inline(always)]
    fn apply<T: Real>(self, weights: &mut [T], gradient: &mut [T], state: [&mut [T]; SLOTS]) {
        let (l2, clip, decay_factor) = (T::of(self.l2), T::of(self.clip), T::of(self.decay_factor));
        // With equal lengths the loop has no bounds checks, and is vectorised.
        let len = weights.len();
        assert!(gradient.len() == len && state.iter().all(|values| values.len() == len));
        for at in 0..len {
            let clipped = (std::mem::take(&mut gradient[at]) + l2 * weights[at]) * clip;
            let mut weight_state = [T::ZERO; SLOTS];
            for kind in 0..SLOTS {
                weight_state[kind] = state[kind][at];
            }
            weights[at] =
                weights[at] * decay_factor - self.rule.delta(self.step, clipped, &mut weight_state);
            for kind in 0..SLOTS {
                state[kind][at] = weight_state[kind];
            }
        }
    }
}

/// Returns the first `len` values, and leaves the rest in `values`.
#[inline(always)]
pub fn take_front<'a, T>(values: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    values.split_off_mut(..len).expect("the caller has sized the optimiser's state")
}
