//! The backward pass of one attention head on one sequence, whose tokens are called *steps*. Like
//! the forward pass it takes a *panel* of a few queries at a time, and it computes their scores
//! again.

use std::ops::Range;

use super::head::{Head, HeadBuffers, KEY, QUERY, VALUE};
use super::panel::{self, Left};
use super::softmax;
use crate::error::Result;
use crate::gemm::{Axis, Output, Packed, Product, Start};
use crate::layers::sequence::strided;
use crate::simd::{Real, lines, transpose_strided, with_simd};

impl<T: Real> Head<'_, T> {
    /// Writes this head's part of the input gradient `dx`, and adds to `weight_gradient`.
    pub fn backward(
        &self,
        mut buffers: HeadBuffers<T>,
        packed: &mut Packed<T>,
        dy: &[T],
        dx: &mut [T],
        weight_gradient: &mut [T],
    ) -> Result<()> {
        let (dy_stride, stride) = (self.layer.width, 3 * self.layer.width);
        let head_dy = &dy[self.index * self.size..];
        self.prepare(KEY, &mut buffers);
        for queries in self.panels() {
            let width = self.score(queries.clone(), &mut buffers, dy);
            let HeadBuffers {
                gathered, inverses, transposed, scores, score_gradients, mask, ..
            } = &mut buffers;

            // The gradient at the probabilities, and from it the one at the scores.
            with_simd!(self.isa, T, |s| {
                self.transpose(s, (head_dy, dy_stride), queries.clone(), transposed)
            });
            let panel = (&transposed[..self.size * width], width);
            self.multiply(self.operand(VALUE), panel, score_gradients);
            let probabilities = &mut scores[..self.len * width];
            let gradients = &mut score_gradients[..self.len * width];
            with_simd!(self.isa, T, |s| {
                for line in probabilities.chunks_mut(width) {
                    lines::multiply(s, line, inverses);
                }
                if self.seed.is_some() {
                    lines::multiply(s, gradients, mask);
                }
                softmax::revert(s, probabilities, gradients, width);
                if self.seed.is_some() {
                    lines::multiply(s, probabilities, mask);
                }
            });
            self.add_bias_gradient(queries.clone(), gradients, weight_gradient);
            with_simd!(self.isa, T, |s| lines::scale(s, gradients, self.layer.scale()));

            // The gradient of these queries.
            self.multiply(self.gathered_operand(gathered), (gradients, width), transposed);
            let target = (&mut dx[queries.start * stride + self.start(QUERY)..], stride);
            with_simd!(self.isa, T, |s| {
                transpose_strided(s, (transposed, width), [self.size, queries.len()], target)
            });

            // Their share of the gradients of all keys and values.
            for (third, left, right, right_stride) in [
                (KEY, gradients, self.operand(QUERY).words, stride),
                (VALUE, probabilities, head_dy, dy_stride),
            ] {
                let right = &right[queries.start * right_stride..];
                packed.pack(self.isa, strided(right, [queries.len(), self.size], right_stride))?;
                let left = strided(left, [self.len, queries.len()], width);
                let start = if queries.start == 0 { Start::Zero } else { Start::Output };
                let rows = Axis::Strided { len: self.len, stride };
                let output = Output::new(&mut dx[self.start(third)..], rows, self.size);
                Product::new(left, packed.right(), start).compute(output);
            }
        }
        Ok(())
    }

    /// Writes `left` times a panel to `output`, which must have room for whole tiles.
    fn multiply(&self, left: Left<T>, (panel, width): (&[T], usize), output: &mut [T]) {
        with_simd!(self.isa, T, |s| panel::multiply::<_, T>(
            s,
            left,
            (panel, width),
            #[inline(always)]
            |first, column, sums| for (row, &sum) in (first..).zip(sums) {
                panel::write(s, output, row * width + column, sum);
            },
        ));
    }

    /// Adds each score's gradient to that of its relative position bias, if the layer has any.
    fn add_bias_gradient(&self, queries: Range<usize>, gradients: &[T], sums: &mut [T]) {
        let Some(buckets) = &self.layer.buckets else { return };
        for (key, line) in gradients.chunks(gradients.len() / self.len).enumerate() {
            for (query, &gradient) in queries.clone().zip(line) {
                sums[buckets.of(query, key) * self.layer.heads + self.index] += gradient;
            }
        }
    }
}
