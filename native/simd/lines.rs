//! Element-wise arithmetic and reductions on slices (level 1 of BLAS). They are inlined, because
//! the slices are often so short that a call would cost more than the work. The slice that is
//! written decides the length, and the others may be longer.
//!
//! A *line* is any such slice, often one row of a matrix. `s` is the instruction set: `s.offsets`
//! gives the start of each vector, and `s.read` and `s.write` handle a partial vector at the end.

use super::Simd;

/// Evaluates `$body` with `$at` at each vector of a slice of `$len` elements. Unlike a loop over
/// [`Simd::offsets`], it compiles the partial last vector apart. The others then need no checks,
/// where the body's slices are known to have that length.
macro_rules! for_each_vector {
    ($simd:expr, $len:expr, |$at:ident| $body:expr) => {{
        let (len, lanes, mut $at) = ($len, $simd.lane_count(), 0);
        // The first test shows the compiler that the subtraction cannot wrap.
        while $at <= len && len - $at >= lanes {
            $body;
            $at += lanes;
        }
        if $at < len {
            $body;
        }
    }};
}
pub(crate) use for_each_vector;

#[inline(always)]
pub fn copy<S: Simd>(s: S, source: &[S::Elem], target: &mut [S::Elem]) {
    copy_prefetching(s, source, target, |_, _| {});
}

/// [`copy`] that calls `prefetch` with each of the two slices, and the offset of each vector.
#[inline(always)]
pub fn copy_prefetching<S: Simd>(
    s: S,
    source: &[S::Elem],
    target: &mut [S::Elem],
    prefetch: impl Fn(&[S::Elem], usize),
) {
    for at in s.offsets(target.len()) {
        prefetch(source, at);
        prefetch(target, at);
        s.write(target, at, s.read(source, at));
    }
}

#[inline(always)]
pub fn multiply<S: Simd>(s: S, values: &mut [S::Elem], factors: &[S::Elem]) {
    for at in s.offsets(values.len()) {
        s.write(values, at, s.mul(s.read(values, at), s.read(factors, at)));
    }
}

#[inline(always)]
pub fn scale<S: Simd>(s: S, values: &mut [S::Elem], factor: S::Elem) {
    for at in s.offsets(values.len()) {
        s.write(values, at, s.mul(s.read(values, at), s.splat(factor)));
    }
}

/// `sums += terms`.
#[inline(always)]
pub fn add<S: Simd>(s: S, terms: &[S::Elem], sums: &mut [S::Elem]) {
    for at in s.offsets(sums.len()) {
        s.write(sums, at, s.add(s.read(terms, at), s.read(sums, at)));
    }
}

/// `sums += terms * factor`.
#[inline(always)]
pub fn add_scaled<S: Simd>(s: S, terms: &[S::Elem], factor: S::Elem, sums: &mut [S::Elem]) {
    for at in s.offsets(sums.len()) {
        s.write(sums, at, s.mul_add(s.read(terms, at), s.splat(factor), s.read(sums, at)));
    }
}

/// `sums += left * right`, element by element.
#[inline(always)]
pub fn add_products<S: Simd>(s: S, left: &[S::Elem], right: &[S::Elem], sums: &mut [S::Elem]) {
    for at in s.offsets(sums.len()) {
        s.write(sums, at, s.mul_add(s.read(left, at), s.read(right, at), s.read(sums, at)));
    }
}

/// The dot product of two slices of the same length.
#[inline(always)]
pub fn dot<S: Simd>(s: S, left: &[S::Elem], right: &[S::Elem]) -> S::Elem {
    // Two sums take turns, so that an addition need not wait for the one before it.
    let (mut sum, mut other) = (s.constant(0.0), s.constant(0.0));
    let right = &right[..left.len()];
    for_each_vector!(s, left.len(), |at| {
        (sum, other) = (other, s.mul_add(s.read(left, at), s.read(right, at), sum));
    });
    s.total(s.add(sum, other))
}

#[inline(always)]
pub fn sum<S: Simd>(s: S, values: &[S::Elem]) -> S::Elem {
    // Two sums take turns, as in `dot`.
    let (mut sum, mut other) = (s.constant(0.0), s.constant(0.0));
    for_each_vector!(s, values.len(), |at| (sum, other) = (other, s.add(s.read(values, at), sum)));
    s.total(s.add(sum, other))
}
