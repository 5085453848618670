//! Gives a matrix unit the rows of GEMM's left operand as it reads them: as consecutive *words* (two
//! bfloat16 values or four bytes), a fixed stride apart, and padded with zeros.

use std::ops::Range;

use smallvec::SmallVec;

use super::MAX_STRIP_ROWS;
use crate::cpu::pieces;
use crate::gemm::microkernel::float::copy_block;
use crate::gemm::microkernel::{Format, TileShape};
use crate::gemm::panels::{MAX_PANEL_WIDTH, MAX_SLAB_DEPTH};
use crate::gemm::{Axis, Matrix};
use crate::simd::{Real, Simd};

/// Rows that a unit can read. `words` is a multiple of the words that it takes at once, and rows
/// past `height` are readable up to a multiple of those that it takes.
#[derive(Clone, Copy)]
pub struct Rows<T> {
    pub start: *const T,
    pub stride: usize,
    pub words: usize,
    #[cfg_attr(
        all(target_arch = "aarch64", not(debug_assertions)),
        expect(dead_code, reason = "MMLA takes whole strips")
    )]
    pub height: usize,
}

/// A patch of an image has a run for each of its rows, or for each pixel.
type Runs = SmallVec<[Range<usize>; 16]>;

/// Reads some columns of an operand, a strip of rows at a time.
pub struct RowReader<'a, T> {
    left: Matrix<'a, T>,
    columns: Range<usize>,
    /// The words of a row, with padding.
    words: usize,
    shape: TileShape,
    row_multiple: usize,
    /// The ranges of consecutive offsets that the columns make, if they are words.
    runs: Runs,
    /// The last strip that was copied. Any operand of floats fits it without an allocation.
    copy: SmallVec<[T; MAX_STRIP_ROWS * MAX_SLAB_DEPTH / 2]>,
}

impl<'a, T: Real> RowReader<'a, T> {
    #[inline(always)]
    pub fn new(
        left: Matrix<'a, T>,
        columns: Range<usize>,
        shape: TileShape,
        row_multiple: usize,
    ) -> Self {
        let mut runs = Runs::new();
        let words = match (left.format, left.columns) {
            (Format::Float, _) => columns.len().div_ceil(2),
            (_, Axis::Strided { stride: 1, .. }) => {
                runs.push(columns.clone());
                columns.len()
            }
            (_, axis) => {
                for offset in columns.clone().map(|column| axis.offset(column)) {
                    match runs.last_mut() {
                        Some(run) if run.end == offset => run.end += 1,
                        _ => runs.push(offset..offset + 1),
                    }
                }
                columns.len()
            }
        };
        let words = words.next_multiple_of(shape.depth_multiple);
        Self { left, columns, words, shape, row_multiple, runs, copy: SmallVec::new() }
    }

    /// These rows, which stay valid until the next call.
    #[inline(always)]
    pub fn read<S: Simd<Elem = T>>(&mut self, s: S, rows: Range<usize>) -> Rows<T> {
        let (left, words, height) = (self.left, self.words, rows.len());
        if let (Axis::Strided { stride, .. }, [run]) = (left.rows, &self.runs[..])
            && run.len() == words
            && height.is_multiple_of(self.row_multiple)
        {
            let start = left.start.wrapping_add(rows.start * stride + run.start);
            return Rows { start, stride, words, height };
        }
        // Nothing but zeros is ever written to a row's padding.
        self.copy.resize(self.shape.strip_rows * words, T::ZERO);
        if left.format == Format::Float {
            self.round(s, rows);
        } else {
            for (row, mut line) in rows.zip(self.copy.chunks_mut(words)) {
                let start = left.start.wrapping_add(left.rows.offset(row));
                for run in &self.runs {
                    let target = line.split_off_mut(..run.len()).expect("the runs fit a row");
                    // SAFETY: these are elements of the matrix.
                    let source =
                        unsafe { std::slice::from_raw_parts(start.add(run.start), run.len()) };
                    s.offsets(run.len()).for_each(|at| s.write(target, at, s.read(source, at)));
                }
            }
        }
        Rows { start: self.copy.as_ptr(), stride: words, words, height }
    }

    /// Copies rows of floats as bfloat16. They pass through `copy_block`, which reads any layout.
    #[inline(always)]
    fn round<S: Simd<Elem = T>>(&mut self, s: S, rows: Range<usize>) {
        let mut floats = [T::ZERO; MAX_STRIP_ROWS * MAX_PANEL_WIDTH];
        for columns in pieces(self.columns.clone(), MAX_PANEL_WIDTH) {
            let stride = columns.len().next_multiple_of(S::LANES);
            let first = (columns.start - self.columns.start) / 2;
            copy_block(s, self.left, rows.clone(), columns, &mut floats, stride);
            for (source, line) in
                floats.chunks(stride).zip(self.copy.chunks_mut(self.words)).take(rows.len())
            {
                let target = &mut line[first..];
                for at in s.offsets(target.len().min(stride / 2)) {
                    let second = match 2 * at + S::LANES < stride {
                        true => s.read(source, 2 * at + S::LANES),
                        false => s.constant(0.0),
                    };
                    s.write(target, at, s.pair_along(s.read(source, 2 * at), second));
                }
            }
        }
    }
}
