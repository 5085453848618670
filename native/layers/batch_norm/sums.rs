//! Batch norm's vector loops: the normalisation, its gradient, and the per-channel sums over a
//! batch.
//!
//! The batch is read as a matrix whose rows, called *lines*, are a whole number of pixels, so each
//! column belongs to one channel. Sums are accumulated in the layer's precision over a few lines at
//! a time, and those partial sums are added in double.

use crate::cpu::read_ahead;
use crate::layers::support::column_sums::PartSums;
use crate::simd::{Activation, Isa, Real, Simd, specialise, with_simd};

/// The lines that are summed in the layer's precision before the sums move to double.
pub const LINES: usize = 64;

/// Adds each column's sum of `x - origin`, and of its square, to the two lines of totals.
#[inline(always)]
pub fn add_deviations<T: Real, S: Simd<Elem = T>>(s: S, x: &[T], origin: &[T], part: PartSums<T>) {
    let span = origin.len();
    let (sums, squares) = part.stretch.split_at_mut(span);
    let (total_sums, total_squares) = part.totals.split_at_mut(span);
    let (whole, rest) = x.split_at(x.len() / span * span);
    for chunk in whole.chunks(LINES * span).chain(rest.chunks(span)) {
        // Deviations are measured from the first line of each chunk, so that a large mean does not
        // cancel in the variance.
        let first = &chunk[..span.min(chunk.len())];
        let (sums, squares) = (&mut sums[..first.len()], &mut squares[..first.len()]);
        sums.fill(T::ZERO);
        squares.fill(T::ZERO);
        for line in chunk.chunks_exact(first.len()) {
            for at in s.offsets(first.len()) {
                read_ahead(line, at);
                let deviation = s.sub(s.read(line, at), s.read(first, at));
                s.write(sums, at, s.add(s.read(sums, at), deviation));
                s.write(squares, at, s.mul_add(deviation, deviation, s.read(squares, at)));
            }
        }
        let lines = (chunk.len() / first.len()) as f64;
        for at in 0..first.len() {
            let (shift, sum) = (first[at].widen() - origin[at].widen(), sums[at].widen());
            total_sums[at] += sum + lines * shift;
            total_squares[at] += squares[at].widen() + shift * (2.0 * sum + lines * shift);
        }
    }
}

/// `y = activation((x - mean) * scale + shift)`, with one value a column in each slice.
#[derive(Clone, Copy)]
pub struct Affine<'a, T> {
    pub mean: &'a [T],
    pub scale: &'a [T],
    pub shift: &'a [T],
    pub activation: Activation,
}

/// The part of an input's gradient that flows through the batch's mean and variance: `(x - mean) *
/// slope + offset`.
#[derive(Clone, Copy)]
pub struct MomentsGradient<'a, T> {
    pub slope: &'a [T],
    pub offset: &'a [T],
}

/// The results of [`Affine`] for one vector of inputs.
struct Normalised<V> {
    /// `x - mean`.
    centred: V,
    y: V,
}

impl<T: Real> Affine<'_, T> {
    /// Normalises the vector at `at` of a line. The caller passes the activation as a constant, so
    /// that its loop does not branch on it.
    #[inline(always)]
    fn at<S: Simd<Elem = T>>(
        &self,
        s: S,
        activation: Activation,
        x: &[T],
        at: usize,
    ) -> Normalised<S::Vector> {
        read_ahead(x, at);
        let centred = s.sub(s.read(x, at), s.read(self.mean, at));
        let z = s.mul_add(centred, s.read(self.scale, at), s.read(self.shift, at));
        Normalised { centred, y: activation.value(s, z) }
    }

    /// The coefficients truncated to a line's length, so that one bounds check serves all slices.
    #[inline(always)]
    fn truncated(&self, len: usize) -> Self {
        Self {
            mean: &self.mean[..len],
            scale: &self.scale[..len],
            shift: &self.shift[..len],
            ..*self
        }
    }

    /// Writes the output of whole lines.
    pub fn apply_on(&self, isa: Isa, x: &[T], y: &mut [T]) {
        with_simd!(isa, T, |s| self.apply(s, x, y));
    }

    /// Replaces `x` by its gradient.
    pub fn input_gradient_on(&self, isa: Isa, through: MomentsGradient<T>, dy: &[T], x: &mut [T]) {
        with_simd!(isa, T, |s| self.input_gradient(s, through, dy, x));
    }

    /// Replaces `x` by `(x - mean) * slope + offset`, which is its whole gradient if pooling did
    /// not select it.
    #[inline(always)]
    pub fn moments_gradient<S: Simd<Elem = T>>(
        &self,
        s: S,
        MomentsGradient { slope, offset }: MomentsGradient<T>,
        x: &mut [T],
    ) {
        for x in x.chunks_mut(self.mean.len()) {
            let (mean, slope, offset) =
                (&self.mean[..x.len()], &slope[..x.len()], &offset[..x.len()]);
            for at in s.offsets(x.len()) {
                read_ahead(x, at);
                let centred = s.sub(s.read(x, at), s.read(mean, at));
                s.write(x, at, s.mul_add(centred, s.read(slope, at), s.read(offset, at)));
            }
        }
    }

    #[inline(always)]
    fn apply<S: Simd<Elem = T>>(&self, s: S, x: &[T], y: &mut [T]) {
        let span = self.mean.len();
        specialise!(
            self.activation,
            |constant| for (x, y) in x.chunks(span).zip(y.chunks_mut(span)) {
                let (affine, y) = (self.truncated(x.len()), &mut y[..x.len()]);
                for at in s.offsets(x.len()) {
                    read_ahead(y, at);
                    s.write(y, at, affine.at(s, constant, x, at).y);
                }
            }
        );
    }

    /// Writes `activation(normalised x + shortcut)`.
    #[inline(always)]
    pub fn apply_and_add<S: Simd<Elem = T>>(
        &self,
        s: S,
        x: &[T],
        shortcut: &[T],
        activation: Activation,
        y: &mut [T],
    ) {
        let span = self.mean.len();
        let lines = x.chunks(span).zip(shortcut.chunks(span)).zip(y.chunks_mut(span));
        specialise!(activation, |constant| for ((x, shortcut), y) in lines {
            let (affine, shortcut, y) =
                (self.truncated(x.len()), &shortcut[..x.len()], &mut y[..x.len()]);
            for at in s.offsets(x.len()) {
                read_ahead(shortcut, at);
                read_ahead(y, at);
                let normalised = affine.at(s, Activation::Identity, x, at).y;
                s.write(y, at, constant.value(s, s.add(normalised, s.read(shortcut, at))));
            }
        });
    }

    /// Adds each column's sum of `dz`, the gradient before the activation, and of
    /// `dz * (x - mean)`, to the two lines of totals. Computing `y` again saves reading it.
    #[inline(always)]
    pub fn add_gradients<S: Simd<Elem = T>>(
        &self,
        s: S,
        x: &[T],
        dy: &[T],
        PartSums { stretch: sums, totals }: PartSums<T>,
    ) {
        let span = self.mean.len();
        for (x, dy) in x.chunks(LINES * span).zip(dy.chunks(LINES * span)) {
            sums.fill(T::ZERO);
            let (plain, weighted) = sums.split_at_mut(span);
            specialise!(self.activation, |constant| for (x, dy) in
                x.chunks(span).zip(dy.chunks(span))
            {
                let (affine, dy) = (self.truncated(x.len()), &dy[..x.len()]);
                let (plain, weighted) = (&mut plain[..x.len()], &mut weighted[..x.len()]);
                for at in s.offsets(x.len()) {
                    let Normalised { centred, y } = affine.at(s, constant, x, at);
                    read_ahead(dy, at);
                    let dz = constant.gradient(s, y, s.read(dy, at));
                    s.write(plain, at, s.add(s.read(plain, at), dz));
                    s.write(weighted, at, s.mul_add(dz, centred, s.read(weighted, at)));
                }
            });
            totals.iter_mut().zip(&*sums).for_each(|(total, sum)| *total += sum.widen());
        }
    }

    /// `dx = dz * scale + (x - mean) * slope + offset`.
    #[inline(always)]
    fn input_gradient<S: Simd<Elem = T>>(
        &self,
        s: S,
        MomentsGradient { slope, offset }: MomentsGradient<T>,
        dy: &[T],
        x: &mut [T],
    ) {
        let span = self.mean.len();
        specialise!(self.activation, |constant| for (x, dy) in
            x.chunks_mut(span).zip(dy.chunks(span))
        {
            let (affine, dy) = (self.truncated(x.len()), &dy[..x.len()]);
            let (slope, offset) = (&slope[..x.len()], &offset[..x.len()]);
            for at in s.offsets(x.len()) {
                let Normalised { centred, y } = affine.at(s, constant, x, at);
                let moments_gradient = s.mul_add(centred, s.read(slope, at), s.read(offset, at));
                read_ahead(dy, at);
                let dz = constant.gradient(s, y, s.read(dy, at));
                s.write(x, at, s.mul_add(dz, s.read(affine.scale, at), moments_gradient));
            }
        });
    }
}
