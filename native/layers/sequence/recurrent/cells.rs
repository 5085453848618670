//! The gates of one step of one row, with PyTorch's formulas.

use crate::cpu::prefetch;
use crate::simd::Activation::{Sigmoid, Tanh};
use crate::simd::{Simd, math};

/// What a step keeps is its gates, and then one more line.
pub trait Cell: Send + Sync {
    const GATES: usize;
    /// The kept lines that end up with the gradient of the recurrent product.
    const RECURRENT: &[usize];

    /// `kept` comes with the input's product. The hidden values are replaced by this step's.
    fn forward<S: Simd>(s: S, step: Step<S::Elem>, product: &[S::Elem]);

    /// Turns `kept` into gradients. `before` is the previous step's, or zeros.
    fn backward<S: Simd>(s: S, step: Step<S::Elem>, before: Before<S::Elem>, dy: &[S::Elem]);
}

/// A row's values as it goes through its steps. In a backward pass the first two are gradients.
pub struct Step<'a, T> {
    pub hidden: &'a mut [T],
    /// What passes from step to step without a product.
    pub carried: &'a mut [T],
    pub kept: &'a mut [T],
    pub ahead: Ahead,
}

/// From a step's values to those of the one that its row takes next. Rows lie too far apart for the
/// hardware to see that coming, and it drops a burst of prefetches, so each loop asks as it goes.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub kept: isize,
    pub output: isize,
}

impl Ahead {
    #[inline(always)]
    fn fetch_kept<T>(self, line: &[T], at: usize) {
        prefetch(line.as_ptr().wrapping_add(at).wrapping_offset(self.kept));
    }

    #[inline(always)]
    pub fn fetch_output<T>(self, line: &[T], at: usize) {
        prefetch(line.as_ptr().wrapping_add(at).wrapping_offset(self.output));
    }
}

pub struct Before<'a, T> {
    pub output: &'a [T],
    pub last_line: &'a [T],
}

#[inline(always)]
fn lines<T, const N: usize>(values: &mut [T], size: usize) -> [&mut [T]; N] {
    let mut lines = values.chunks_exact_mut(size);
    std::array::from_fn(|_| lines.next().expect("a step has all its lines"))
}

/// Each gate has a short loop of its own, whose turns overlap. One loop for all would wait for itself.
#[inline(always)]
fn open<S: Simd>(s: S, gates: &mut [S::Elem], product: &[S::Elem], ahead: Ahead) {
    for at in s.steps(gates.len()) {
        ahead.fetch_kept(gates, at);
        s.write(gates, at, math::sigmoid(s, s.add(s.read(gates, at), s.read(product, at))));
    }
}

/// Its gates are input, forget, cell and output, and it keeps the cell's state too.
pub struct Lstm;

impl Cell for Lstm {
    const GATES: usize = 4;
    const RECURRENT: &[usize] = &[0, 1, 2, 3];

    #[inline(always)]
    fn forward<S: Simd>(s: S, step: Step<S::Elem>, product: &[S::Elem]) {
        let Step { hidden, carried, kept, ahead } = step;
        let size = hidden.len();
        open(s, &mut kept[..2 * size], product, ahead);
        let [input, forget, cell, output, state] = lines(kept, size);
        open(s, output, &product[3 * size..], ahead);
        for at in s.steps(size) {
            ahead.fetch_kept(cell, at);
            let new = math::tanh(s, s.add(s.read(cell, at), s.read(product, 2 * size + at)));
            let old = s.mul(s.read(forget, at), s.read(carried, at));
            let both = s.mul_add(s.read(input, at), new, old);
            s.write(cell, at, new);
            s.write(state, at, both);
            s.write(carried, at, both);
        }
        for at in s.steps(size) {
            ahead.fetch_kept(state, at);
            s.write(hidden, at, s.mul(s.read(output, at), math::tanh(s, s.read(carried, at))));
        }
    }

    #[inline(always)]
    fn backward<S: Simd>(s: S, step: Step<S::Elem>, before: Before<S::Elem>, dy: &[S::Elem]) {
        let Step { hidden, carried, kept, ahead } = step;
        let [input, forget, cell, output, state] = lines(kept, hidden.len());
        for at in s.steps(hidden.len()) {
            for line in [&*input, forget, cell, output, before.last_line] {
                ahead.fetch_kept(line, at);
            }
            ahead.fetch_output(dy, at);
            let dh = s.add(s.read(hidden, at), s.read(dy, at));
            let (gate, squashed) = (s.read(output, at), math::tanh(s, s.read(state, at)));
            s.write(output, at, Sigmoid.gradient(s, gate, s.mul(dh, squashed)));
            let dc = s.add(s.read(carried, at), Tanh.gradient(s, squashed, s.mul(dh, gate)));
            let (i, f, g) = (s.read(input, at), s.read(forget, at), s.read(cell, at));
            s.write(input, at, Sigmoid.gradient(s, i, s.mul(dc, g)));
            s.write(forget, at, Sigmoid.gradient(s, f, s.mul(dc, s.read(before.last_line, at))));
            s.write(cell, at, Tanh.gradient(s, g, s.mul(dc, i)));
            s.write(carried, at, s.mul(dc, f));
        }
    }
}

/// Its gates are reset, update and new, and it keeps the recurrent product for the last too.
pub struct Gru;

impl Cell for Gru {
    const GATES: usize = 3;
    const RECURRENT: &[usize] = &[0, 1, 3];

    #[inline(always)]
    fn forward<S: Simd>(
        s: S,
        Step { hidden, kept, ahead, .. }: Step<S::Elem>,
        product: &[S::Elem],
    ) {
        let size = hidden.len();
        open(s, &mut kept[..2 * size], product, ahead);
        let [reset, update, new, recalled] = lines(kept, size);
        for at in s.steps(size) {
            ahead.fetch_kept(new, at);
            ahead.fetch_kept(recalled, at);
            let recurrent = s.read(product, 2 * size + at);
            let fresh = math::tanh(s, s.mul_add(s.read(reset, at), recurrent, s.read(new, at)));
            s.write(new, at, fresh);
            s.write(recalled, at, recurrent);
            s.write(
                hidden,
                at,
                s.mul_add(s.read(update, at), s.sub(s.read(hidden, at), fresh), fresh),
            );
        }
    }

    #[inline(always)]
    fn backward<S: Simd>(s: S, step: Step<S::Elem>, before: Before<S::Elem>, dy: &[S::Elem]) {
        let Step { hidden, carried, kept, ahead } = step;
        let [reset, update, new, recalled] = lines(kept, hidden.len());
        for at in s.steps(hidden.len()) {
            for line in [&*reset, update, new, recalled] {
                ahead.fetch_kept(line, at);
            }
            ahead.fetch_output(dy, at);
            ahead.fetch_output(before.output, at);
            let dh = s.add(s.add(s.read(hidden, at), s.read(carried, at)), s.read(dy, at));
            let (r, z, n) = (s.read(reset, at), s.read(update, at), s.read(new, at));
            let dn = Tanh.gradient(s, n, s.mul(dh, s.sub(s.constant(1.0), z)));
            s.write(reset, at, Sigmoid.gradient(s, r, s.mul(dn, s.read(recalled, at))));
            let gap = s.sub(s.read(before.output, at), n);
            s.write(update, at, Sigmoid.gradient(s, z, s.mul(dh, gap)));
            s.write(new, at, dn);
            s.write(recalled, at, s.mul(dn, r));
            s.write(carried, at, s.mul(dh, z));
        }
    }
}
