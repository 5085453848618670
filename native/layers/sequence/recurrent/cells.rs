//! The gates of an LSTM or a GRU for one time step of one sequence, forward and backward, with
//! PyTorch's formulas. The caller, [`Sweep`](super::sweep::Sweep), does the matrix products.
//!
//! Here a *row* is a sequence and a *step* is a time step. `s` gives the CPU's SIMD operations, and
//! `Sigmoid.gradient(s, y, dy)` turns the gradient at an activation's output `y` into that at its
//! input.

use crate::cpu::prefetch;
use crate::simd::Activation::{Sigmoid, Tanh};
use crate::simd::{Simd, math};

/// A recurrent cell. Each step saves `GATES + 1` vectors of the hidden size for the backward pass:
/// its gates, and one more that depends on the cell.
pub trait Cell: Send + Sync {
    const GATES: usize;
    /// For each gate, the saved vector in which the backward pass leaves the gradient of that
    /// gate's `h W_hhᵀ + b_hh`.
    const RECURRENT: &[usize];

    /// Runs one step. `step.saved` arrives holding `x W_ihᵀ + b_ih`, and `product` is
    /// `h W_hhᵀ + b_hh`. The hidden state is updated in place.
    fn forward<S: Simd>(s: S, step: Step<S::Elem>, product: &[S::Elem]);

    /// Overwrites `step.saved` with the gradients of the gates before their activations. `dy` is
    /// the gradient of this step's output. `previous` has the previous step's values, or zeros at
    /// the first step.
    fn backward<S: Simd>(
        s: S,
        step: Step<S::Elem>,
        previous: PreviousStep<S::Elem>,
        dy: &[S::Elem],
    );
}

/// The state of one row as it goes through its steps. In a backward pass, `hidden` and `carried`
/// are gradients.
pub struct Step<'a, T> {
    pub hidden: &'a mut [T],
    /// What reaches the next step without going through a GEMM. That is the LSTM's cell state or
    /// its gradient. A GRU uses it only backwards, for the gradient through `z * h`.
    pub carried: &'a mut [T],
    pub saved: &'a mut [T],
    pub next_step: NextStep,
}

/// The offsets from a step's values to those of the row's next step, for prefetching. Rows lie too
/// far apart for the hardware's prefetcher, and the CPU drops prefetches that come in a burst, so
/// each loop issues them as it goes.
#[derive(Clone, Copy)]
pub struct NextStep {
    pub saved: isize,
    pub output: isize,
}

impl NextStep {
    #[inline(always)]
    fn prefetch_saved<T>(self, line: &[T], at: usize) {
        prefetch(line.as_ptr().wrapping_add(at).wrapping_offset(self.saved));
    }

    #[inline(always)]
    pub fn prefetch_output<T>(self, line: &[T], at: usize) {
        prefetch(line.as_ptr().wrapping_add(at).wrapping_offset(self.output));
    }
}

/// The previous step's output, which a GRU reads, and the last of its saved vectors, which is the
/// cell state that an LSTM reads.
pub struct PreviousStep<'a, T> {
    pub output: &'a [T],
    pub last_saved: &'a [T],
}

/// Cuts a step's saved values into `N` vectors of the hidden size.
#[inline(always)]
fn split_vectors<T, const N: usize>(values: &mut [T], size: usize) -> [&mut [T]; N] {
    let mut vectors = values.chunks_exact_mut(size);
    std::array::from_fn(|_| vectors.next().expect("a step has all its vectors"))
}

/// Sets `gates` to `sigmoid(gates + product)`. The gates have short loops of their own, whose
/// iterations the CPU can overlap. One loop for all gates would be a long chain of dependent
/// instructions.
#[inline(always)]
fn apply_sigmoid<S: Simd>(s: S, gates: &mut [S::Elem], product: &[S::Elem], next_step: NextStep) {
    for at in s.offsets(gates.len()) {
        next_step.prefetch_saved(gates, at);
        s.write(gates, at, math::sigmoid(s, s.add(s.read(gates, at), s.read(product, at))));
    }
}

/// The LSTM cell. Its gates are input, forget, cell and output. It also saves the cell state.
pub struct Lstm;

impl Cell for Lstm {
    const GATES: usize = 4;
    const RECURRENT: &[usize] = &[0, 1, 2, 3];

    #[inline(always)]
    fn forward<S: Simd>(s: S, step: Step<S::Elem>, product: &[S::Elem]) {
        let Step { hidden, carried, saved, next_step } = step;
        let size = hidden.len();
        apply_sigmoid(s, &mut saved[..2 * size], product, next_step);
        let [input, forget, cell, output, state] = split_vectors(saved, size);
        apply_sigmoid(s, output, &product[3 * size..], next_step);
        for at in s.offsets(size) {
            next_step.prefetch_saved(cell, at);
            let new = math::tanh(s, s.add(s.read(cell, at), s.read(product, 2 * size + at)));
            let old = s.mul(s.read(forget, at), s.read(carried, at));
            let next_state = s.mul_add(s.read(input, at), new, old);
            s.write(cell, at, new);
            s.write(state, at, next_state);
            s.write(carried, at, next_state);
        }
        for at in s.offsets(size) {
            next_step.prefetch_saved(state, at);
            s.write(hidden, at, s.mul(s.read(output, at), math::tanh(s, s.read(carried, at))));
        }
    }

    #[inline(always)]
    fn backward<S: Simd>(
        s: S,
        step: Step<S::Elem>,
        previous: PreviousStep<S::Elem>,
        dy: &[S::Elem],
    ) {
        let Step { hidden, carried, saved, next_step } = step;
        let [input, forget, cell, output, state] = split_vectors(saved, hidden.len());
        for at in s.offsets(hidden.len()) {
            for line in [&*input, forget, cell, output, previous.last_saved] {
                next_step.prefetch_saved(line, at);
            }
            next_step.prefetch_output(dy, at);
            // `dh` and `dc` are the whole gradients of this step's hidden state and cell state.
            let dh = s.add(s.read(hidden, at), s.read(dy, at));
            let (gate, tanh_state) = (s.read(output, at), math::tanh(s, s.read(state, at)));
            s.write(output, at, Sigmoid.gradient(s, gate, s.mul(dh, tanh_state)));
            let dc = s.add(s.read(carried, at), Tanh.gradient(s, tanh_state, s.mul(dh, gate)));
            let (i, f, g) = (s.read(input, at), s.read(forget, at), s.read(cell, at));
            s.write(input, at, Sigmoid.gradient(s, i, s.mul(dc, g)));
            s.write(forget, at, Sigmoid.gradient(s, f, s.mul(dc, s.read(previous.last_saved, at))));
            s.write(cell, at, Tanh.gradient(s, g, s.mul(dc, i)));
            s.write(carried, at, s.mul(dc, f));
        }
    }
}

/// The GRU cell. Its gates are reset, update and new. It also saves the hidden state's contribution
/// to the new gate.
pub struct Gru;

impl Cell for Gru {
    const GATES: usize = 3;
    // The reset gate scales the hidden state's contribution to the new gate. That contribution
    // therefore has a gradient of its own, in the extra vector.
    const RECURRENT: &[usize] = &[0, 1, 3];

    #[inline(always)]
    fn forward<S: Simd>(
        s: S,
        Step { hidden, saved, next_step, .. }: Step<S::Elem>,
        product: &[S::Elem],
    ) {
        let size = hidden.len();
        apply_sigmoid(s, &mut saved[..2 * size], product, next_step);
        let [reset, update, new, recurrent_new] = split_vectors(saved, size);
        for at in s.offsets(size) {
            next_step.prefetch_saved(new, at);
            next_step.prefetch_saved(recurrent_new, at);
            let recurrent = s.read(product, 2 * size + at);
            let candidate = math::tanh(s, s.mul_add(s.read(reset, at), recurrent, s.read(new, at)));
            s.write(new, at, candidate);
            s.write(recurrent_new, at, recurrent);
            s.write(
                hidden,
                at,
                s.mul_add(s.read(update, at), s.sub(s.read(hidden, at), candidate), candidate),
            );
        }
    }

    #[inline(always)]
    fn backward<S: Simd>(
        s: S,
        step: Step<S::Elem>,
        previous: PreviousStep<S::Elem>,
        dy: &[S::Elem],
    ) {
        let Step { hidden, carried, saved, next_step } = step;
        let [reset, update, new, recurrent_new] = split_vectors(saved, hidden.len());
        for at in s.offsets(hidden.len()) {
            for line in [&*reset, update, new, recurrent_new] {
                next_step.prefetch_saved(line, at);
            }
            next_step.prefetch_output(dy, at);
            next_step.prefetch_output(previous.output, at);
            let dh = s.add(s.add(s.read(hidden, at), s.read(carried, at)), s.read(dy, at));
            let (r, z, n) = (s.read(reset, at), s.read(update, at), s.read(new, at));
            let dn = Tanh.gradient(s, n, s.mul(dh, s.sub(s.constant(1.0), z)));
            s.write(reset, at, Sigmoid.gradient(s, r, s.mul(dn, s.read(recurrent_new, at))));
            let gap = s.sub(s.read(previous.output, at), n);
            s.write(update, at, Sigmoid.gradient(s, z, s.mul(dh, gap)));
            s.write(new, at, dn);
            s.write(recurrent_new, at, s.mul(dn, r));
            s.write(carried, at, s.mul(dh, z));
        }
    }
}
