//! Average pooling of channels-last images. It averages down the image first and then across it, so
//! that overlapping windows share their partial sums.

use std::ops::Range;

use crate::cpu::{ELEMENT_WORK, read_ahead};
use crate::error::Result;
use crate::layers::support::window::Window;
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, forward_in_any_element,
};
use crate::memory::Buffer;
use crate::simd::{Element, Real, Simd, with_simd};

pub struct AvgPool<T: Real> {
    window: Window,
    /// For each axis and each window along it, one over the window's extent. The two axes' scales
    /// multiply to give one over the divisor.
    scales: [Buffer<T>; 2],
}

impl<T: Real> AvgPool<T> {
    pub fn new(options: &Options) -> Result<Self> {
        let (window, counts_padding) = (Window::pooling(options)?, options.flag("countIncludePad"));
        let mut scales = [Buffer::zeroed(window.output[0])?, Buffer::zeroed(window.output[1])?];
        for (axis, scales) in scales.iter_mut().enumerate() {
            for (at, scale) in scales.iter_mut().enumerate() {
                // In ceil mode, the part of a window that lies beyond the padding never counts.
                let extent = match counts_padding {
                    true => {
                        window.kernel[axis].min(window.padded()[axis] - at * window.stride[axis])
                    }
                    false => window.inside(axis, at).len(),
                };
                *scale = T::of(extent as f64).recip();
            }
        }
        Ok(Self { window, scales })
    }

    fn run<V: Element<T>>(&self, workspace: &mut Workspace<T>, pass: Forward<T, V>) -> Result<()> {
        self.average(workspace, pass.inputs[0].dense()?, pass.output)
    }

    /// Sets `y` to the means of the windows of `x`.
    pub fn average<V: Element<T>>(
        &self,
        workspace: &mut Workspace<T>,
        x: &[V],
        y: &mut [V],
    ) -> Result<()> {
        self.apply_separably(
            workspace,
            (x, self.window.input),
            (y, self.window.output),
            |axis, at| self.window.inside(axis, at),
            |axis, window, _| self.scales[axis][window],
        )
    }

    /// Sets `dx` to the input's gradient.
    pub fn input_gradient(
        &self,
        workspace: &mut Workspace<T>,
        dy: &[T],
        dx: &mut [T],
    ) -> Result<()> {
        self.apply_separably(
            workspace,
            (dy, self.window.output),
            (dx, self.window.input),
            |axis, at| self.covering(axis, at),
            |axis, _, window| self.scales[axis][window],
        )
    }

    /// The windows along an axis that cover the input coordinate `at`.
    #[inline(always)]
    fn covering(&self, axis: usize, at: usize) -> Range<usize> {
        let Window { kernel, stride, padding, output, .. } = self.window;
        let padded = at + padding[axis];
        (padded + 1).saturating_sub(kernel[axis]).div_ceil(stride[axis])
            ..output[axis].min(padded / stride[axis] + 1)
    }

    /// Computes each pixel of `target` as a weighted sum of pixels of `source`, one axis after the
    /// other. `terms(axis, at)` gives the source coordinates for a target coordinate, and
    /// `factor(axis, at, term)` the weight of one of them. The forward and backward passes differ
    /// only in those.
    fn apply_separably<V: Element<T>>(
        &self,
        workspace: &mut Workspace<T>,
        (source, from): (&[V], [usize; 2]),
        (target, to): (&mut [V], [usize; 2]),
        terms: impl Fn(usize, usize) -> Range<usize> + Sync,
        factor: impl Fn(usize, usize, usize) -> T + Sync,
    ) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, channels) = (workspace, self.window.channels);
        let (source_line, target_line) = (from[1] * channels, to[1] * channels);
        let lines = target.len() / target_line;
        let share =
            cpu.items_per_thread(lines, (source.len() / lines + target_line) * ELEMENT_WORK);
        let parts = target.chunks_mut(share * target_line).enumerate();
        cpu.try_for_each(parts.zip(scratch), |((part, target), scratch)| {
            let sums = scratch.values.reserve(source_line)?;
            with_simd!(cpu.isa, T, |s| for (line, target) in
                (part * share..).zip(target.chunks_mut(target_line))
            {
                let (image, y) = (&source[line / to[0] * from[0] * source_line..], line % to[0]);
                weighted_sum::<_, _, _, _, true>(
                    s,
                    image,
                    terms(0, y),
                    |term| factor(0, y, term),
                    sums,
                );
                for (x, pixel) in target.chunks_mut(channels).enumerate() {
                    weighted_sum::<_, _, _, _, false>(
                        s,
                        sums,
                        terms(1, x),
                        |term| factor(1, x, term),
                        pixel,
                    );
                }
            });
            Ok(())
        })
    }
}

/// Sets `target` to a weighted sum of the rows `terms` of `values`, whose rows are as long as
/// `target`. `DOWN` says that the sum runs down the image, and only decides what is prefetched.
#[inline(always)]
fn weighted_sum<T: Real, S: Simd<Elem = T>, A: Element<T>, B: Element<T>, const DOWN: bool>(
    s: S,
    values: &[A],
    terms: Range<usize>,
    factor: impl Fn(usize) -> T,
    target: &mut [B],
) {
    let len = target.len();
    let line = |term: usize| (&values[term * len..][..len], s.splat(factor(term)));
    // Most windows have three terms, which get a loop with no other inside it.
    if terms.len() == 3 {
        let [a, b, c] = [line(terms.start), line(terms.start + 1), line(terms.start + 2)];
        for at in s.offsets(len) {
            // Going down the image, the last row is the one that is not cached yet. Going across,
            // the target is.
            match DOWN {
                true => read_ahead(c.0, at),
                false => read_ahead(target, at),
            }
            let two = s.mul_add(A::read(s, b.0, at), b.1, s.mul(A::read(s, a.0, at), a.1));
            B::write(s, target, at, s.mul_add(A::read(s, c.0, at), c.1, two));
        }
        return;
    }
    for at in s.offsets(len) {
        let mut sum = s.constant(0.0);
        for term in terms.clone() {
            let values = A::read(s, &values[term * len..][..len], at);
            sum = s.mul_add(values, s.splat(factor(term)), sum);
        }
        B::write(s, target, at, sum);
    }
}

impl<T: Real> Declaration for AvgPool<T> {
    fn needs(_: &Options) -> Needs {
        Needs { replays: true, offers_bfloat16: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for AvgPool<T> {
    fn sizes(&self) -> Sizes {
        self.window.pooling_sizes()
    }

    forward_in_any_element!(run);

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(dx) = &mut pass.input_gradients[0] else { return Ok(()) };
        self.input_gradient(workspace, pass.output_gradient, dx)
    }
}
