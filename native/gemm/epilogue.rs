//! What GEMM does with finished sums on their way to the output: it turns integers into floats, adds
//! the bias and the residual, and applies the activation. Every microkernel shares this.

use super::Start;
use super::block::{Block, Panel};
use super::matrix::Axis;
use super::microkernel::int8::Quantization;
use super::microkernel::{Microkernel, Scales};
use crate::cpu::prefetch;
use crate::simd::{Activation, Element, Real, Simd};

/// What the sums are added to.
#[derive(Clone, Copy)]
enum Addend<T> {
    Nothing,
    /// A bias, with one value for each column of the whole product.
    Row(*const T),
    Output,
}

/// The epilogue of one [`Block`], whose output is stored as `O`.
#[derive(Clone, Copy)]
pub struct Epilogue<T, O> {
    addend: Addend<T>,
    /// Where a skip connection's values start, and where the output does. Both have the same
    /// strides.
    residual: Option<(*const O, *const O)>,
    activation: Activation,
    /// The least value that is stored. That applies ReLU in registers, where a separate pass over a
    /// narrow strip would have to wait for the stores before it.
    floor: T,
}

impl<T: Real, O: Element<T>> Epilogue<T, O> {
    /// The first slab of the depth adds any bias, and later ones add to the output. Only the last
    /// applies the residual and the activation.
    #[inline(always)]
    pub fn of(block: &Block<T, O>) -> Self {
        let (product, is_first) = (block.product, block.slab.start == 0);
        let addend = match product.start {
            Start::Zero | Start::Residual { bias: None, .. } if is_first => Addend::Nothing,
            Start::Bias(bias) | Start::Residual { bias: Some(bias), .. } if is_first => {
                Addend::Row(bias.as_ptr())
            }
            _ => Addend::Output,
        };
        let origin = block.output.start.cast_const();
        let residual = block.residual().map(|values| (values.as_ptr(), origin));
        let (activation, floor) = match product.activation {
            _ if block.slab.end < product.panels().depth => {
                (Activation::Identity, T::neg_infinity())
            }
            Activation::Relu => (Activation::Identity, T::ZERO),
            other => (other, T::neg_infinity()),
        };
        Self { addend, residual, activation, floor }
    }

    /// The residual's element that belongs with this one of the output.
    #[inline(always)]
    fn residual_at(&self, output: *const O) -> Option<*const O> {
        self.residual.map(|(start, origin)| start.wrapping_byte_add(output.addr() - origin.addr()))
    }

    /// Prefetches `width` columns of these output rows and of their residuals, from `column` on.
    #[inline(always)]
    pub fn prefetch(&self, rows: &[*mut O], column: usize, width: usize) {
        let fetch = |row: *const O| {
            let line = 64 / size_of::<O>();
            (0..width.div_ceil(line)).for_each(|at| prefetch(row.wrapping_add(at * line)));
            prefetch(row.wrapping_add(width - 1));
        };
        rows.iter().for_each(|row| fetch(row.wrapping_add(column)));
        if self.residual.is_some() {
            rows.iter()
                .filter_map(|row| self.residual_at(row.wrapping_add(column)))
                .for_each(fetch);
        }
    }

    /// Stores one row's sums for a panel. In int8, `quantization` is the row's, and `scales` is where
    /// the panel's words end.
    ///
    /// # Safety
    /// The output's `row` and the addends must hold the panel's columns, and any scales must be
    /// readable. Adding to the output needs one of the sums' own type.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
    pub unsafe fn store<S: Simd<Elem = T>, K: Microkernel<S>, const VECTORS: usize>(
        &self,
        s: S,
        mut sums: [S::Vector; VECTORS],
        (row, quantization): (*mut O, *const Quantization<T>),
        (panel, scales): (Panel<T>, *const T),
    ) {
        let edge = panel.width % S::LANES;
        let is_whole = |v: usize| v + 1 < VECTORS || edge == 0;
        // SAFETY: the caller vouches for every address formed here.
        unsafe {
            let output = row.add(panel.column);
            for v in 0..VECTORS {
                let scales = scales.wrapping_add(v * S::LANES);
                let of_columns = [scales, scales.wrapping_add(VECTORS * S::LANES)];
                sums[v] = K::to_floats(s, sums[v], Scales { of_row: quantization, of_columns });
            }
            let addend = match self.addend {
                Addend::Nothing => None,
                Addend::Row(values) => Some(values.add(panel.column)),
                Addend::Output => Some(output.cast_const().cast::<T>()),
            };
            // The terms are added in the order that a separate layer would add them, so that the
            // bits are the same.
            macro_rules! add {
                ($terms:expr, $element:ty) => {
                    if let Some(terms) = $terms {
                        for v in 0..VECTORS {
                            let from = terms.add(v * S::LANES);
                            let term = match is_whole(v) {
                                true => <$element>::load(s, from),
                                false => <$element>::load_first(s, from, edge),
                            };
                            sums[v] = s.add(sums[v], term);
                        }
                    }
                };
            }
            add!(addend, T);
            add!(self.residual_at(output), O);
            for v in 0..VECTORS {
                // `max` returns its second operand for a NaN, so the floor hides none.
                let (to, sum) = (output.add(v * S::LANES), s.max(s.splat(self.floor), sums[v]));
                if is_whole(v) { O::store(s, to, sum) } else { O::store_first(s, to, edge, sum) }
            }
        }
    }

    /// Applies an activation other than ReLU to the block's columns of these output rows, which have
    /// just been stored and so are in L1.
    ///
    /// # Safety
    /// The rows must be consecutive ones of the block.
    #[inline(always)]
    pub unsafe fn activate<S: Simd<Elem = T>>(&self, s: S, block: &Block<T, O>, rows: &[*mut O]) {
        if self.activation == Activation::Identity {
            return;
        }
        let columns = block.columns(block.panels.clone());
        // Narrow rows that follow each other fill vectors better as one.
        let joined =
            matches!(block.output.rows, Axis::Strided { stride, .. } if stride == columns.len());
        let (lines, len) =
            if joined { (1, rows.len() * columns.len()) } else { (rows.len(), columns.len()) };
        for row in &rows[..lines] {
            // SAFETY: these output elements belong to this block alone.
            let sums = unsafe { std::slice::from_raw_parts_mut(row.add(columns.start), len) };
            self.activation.apply(s, sums);
        }
    }
}
