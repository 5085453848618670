//! Views of GEMM's operands and output. Element `(i, j)` lies at row `i`'s offset plus column
//! `j`'s. That covers row-major and transposed arrays, and a convolution's patches of an image,
//! without copying any of them.

use std::array::from_fn;
use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2};
use smallvec::SmallVec;

use super::microkernel::Format;
use super::microkernel::int8::Quantization;
use super::panels::MAX_SLAB_DEPTH;
use crate::cpu::SharedSlice;
use crate::simd::{Element, Real, as_words};

/// Room on the stack for the offsets of the columns that GEMM sums at a time.
pub(super) type OffsetList = SmallVec<[usize; MAX_SLAB_DEPTH]>;

/// Where each row, or each column, starts.
#[derive(Clone, Copy)]
pub enum Axis<'a> {
    Strided { len: usize, stride: usize },
    Listed(&'a [usize]),
}

impl Axis<'_> {
    /// The axis of these indices alone, and what is to be added to its offsets.
    fn part(self, indices: Range<usize>) -> (Self, usize) {
        assert!(indices.end <= self.len());
        match self {
            Axis::Strided { stride, .. } => {
                (Axis::Strided { len: indices.len(), stride }, indices.start * stride)
            }
            Axis::Listed(offsets) => (Axis::Listed(&offsets[indices]), 0),
        }
    }

    #[inline(always)]
    pub(super) fn len(self) -> usize {
        match self {
            Axis::Strided { len, .. } => len,
            Axis::Listed(offsets) => offsets.len(),
        }
    }

    #[inline(always)]
    pub(super) fn offset(self, index: usize) -> usize {
        match self {
            Axis::Strided { stride, .. } => index * stride,
            Axis::Listed(offsets) => offsets[index],
        }
    }

    /// The offsets of up to `COUNT` indices. The last is repeated to make that many.
    #[inline(always)]
    pub(super) fn offsets<const COUNT: usize>(self, indices: Range<usize>) -> [usize; COUNT] {
        match self {
            Axis::Listed(offsets) if indices.len() == COUNT => {
                offsets[indices].try_into().expect("it has that length")
            }
            Axis::Strided { stride, .. } if indices.len() == COUNT => {
                from_fn(|at| (indices.start + at) * stride)
            }
            _ => from_fn(|at| self.offset((indices.start + at).min(indices.end - 1))),
        }
    }

    /// The offsets of these indices, which are written into `buffer` unless they are listed.
    pub(super) fn listed<'b>(self, indices: Range<usize>, buffer: &'b mut OffsetList) -> &'b [usize]
    where
        Self: 'b,
    {
        if let Axis::Listed(offsets) = self {
            return &offsets[indices];
        }
        buffer.extend(indices.map(|index| self.offset(index)));
        buffer
    }

    /// Whether these indices name consecutive elements.
    #[inline(always)]
    pub(super) fn is_run(self, indices: Range<usize>) -> bool {
        match self {
            Axis::Strided { stride, .. } => stride == 1,
            Axis::Listed(offsets) => offsets[indices].windows(2).all(|pair| pair[0] + 1 == pair[1]),
        }
    }

    /// The elements from the start to the end of the furthest line, if each has `width`.
    pub(super) fn extent(self, width: usize) -> usize {
        self.largest_offset().map_or(0, |last| last.saturating_add(width))
    }

    fn largest_offset(self) -> Option<usize> {
        match self {
            Axis::Strided { len, stride } => Some(len.checked_sub(1)?.saturating_mul(stride)),
            Axis::Listed(offsets) => offsets.iter().copied().max(),
        }
    }
}

fn assert_within(len: usize, rows: Axis, columns: Axis) {
    if let (Some(row), Some(column)) = (rows.largest_offset(), columns.largest_offset()) {
        assert!(row.saturating_add(column) < len, "a matrix reaches past its {len} elements");
    }
}

fn axis_of(len: usize, stride: isize) -> Axis<'static> {
    Axis::Strided { len, stride: stride.try_into().expect("a matrix has a negative stride") }
}

/// An operand. Every element that its axes name is readable for `'a`.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    pub(super) start: *const T,
    pub(super) rows: Axis<'a>,
    pub(super) columns: Axis<'a>,
    /// Unless this is `Float`, each element is a *word* of two 16-bit values or four bytes.
    pub(super) format: Format,
    /// In int8, what the bytes of each group of consecutive rows stand for.
    quantizations: &'a [Quantization<T>],
    rows_per_group: usize,
}

// SAFETY: a matrix is a shared borrow of its elements.
unsafe impl<T: Sync> Sync for Matrix<'_, T> {}

impl<'a, T> Matrix<'a, T> {
    pub fn new(values: &'a [T], rows: Axis<'a>, columns: Axis<'a>) -> Self {
        assert_within(values.len(), rows, columns);
        Self::of_floats(values.as_ptr(), rows, columns)
    }

    fn of_floats(start: *const T, rows: Axis<'a>, columns: Axis<'a>) -> Self {
        Self { start, rows, columns, format: Format::Float, quantizations: &[], rows_per_group: 1 }
    }

    /// Reads each element as a word of two bfloat16 values, which are neighbours in their row.
    pub fn of_pairs(self) -> Self {
        Self { format: Format::BFloat16, ..self }
    }

    /// Reads each element as a word of two 16-bit integers.
    pub fn of_integer_pairs(self) -> Self {
        Self { format: Format::Int16, ..self }
    }

    /// Reads each element as a word of four unsigned bytes. Each `rows_per_group` consecutive rows
    /// share a quantization. Columns must come in adjacent twos, which some CPUs read at once.
    pub fn of_bytes(self, quantizations: &'a [Quantization<T>], rows_per_group: usize) -> Self {
        assert!(self.rows.len().div_ceil(rows_per_group) <= quantizations.len());
        let len = self.columns.len();
        assert!(
            len.is_multiple_of(2)
                && (self.columns.is_run(0..len)
                    || (0..len).step_by(2).all(|at| self.columns.is_run(at..at + 2))),
            "bytes must come in runs of eight"
        );
        Self { format: Format::Int8, quantizations, rows_per_group, ..self }
    }

    /// The quantization of a row of bytes.
    #[inline(always)]
    pub(super) fn quantization(&self, row: usize) -> &'a Quantization<T> {
        &self.quantizations[if self.rows_per_group == 1 { row } else { row / self.rows_per_group }]
    }

    /// A row-major matrix of floats or of bfloat16 values. Each row of the latter must be aligned
    /// as a `T` is, and have an even `width`.
    pub fn row_major<V: Element<T>>(values: &'a [V], width: usize) -> Self
    where
        T: Real,
    {
        let (words, stride) = (as_words(values), width * size_of::<V>() / size_of::<T>());
        assert_eq!(size_of_val(&words[..stride]), width * size_of::<V>());
        let rows = Axis::Strided { len: values.len() / width, stride };
        let format = if V::IS_BFLOAT16 { Format::BFloat16 } else { Format::Float };
        Self { format, ..Self::new(words, rows, Axis::Strided { len: stride, stride: 1 }) }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.rows.len(), self.columns.len()]
    }

    /// The elements of a column, from top to bottom.
    pub(super) fn column(self, index: usize) -> impl Iterator<Item = T>
    where
        T: Copy,
    {
        assert!(index < self.columns.len());
        let top = self.start.wrapping_add(self.columns.offset(index));
        // SAFETY: these are the elements that its axes name.
        (0..self.rows.len()).map(move |row| unsafe { *top.add(self.rows.offset(row)) })
    }

    /// The block of these rows and columns.
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(self.format != Format::Int8, "a part would lose its rows' quantizations");
        let ((rows, down), (columns, across)) = (self.rows.part(rows), self.columns.part(columns));
        Self { start: self.start.wrapping_add(down + across), rows, columns, ..self }
    }

    /// Its elements, if they are contiguous.
    pub(super) fn contiguous(self) -> Option<&'a [T]> {
        let (height, width) = (self.rows.len(), self.columns.len());
        let is_whole = matches!(self.rows, Axis::Strided { stride, .. } if stride == width)
            && matches!(self.columns, Axis::Strided { stride: 1, .. });
        // SAFETY: these are the elements that its axes name.
        (is_whole && height > 0)
            .then(|| unsafe { std::slice::from_raw_parts(self.start, height * width) })
    }

    /// Whether its rows start side by side, so that a walk along a row meets a new cache line in
    /// each column.
    #[inline(always)]
    pub(super) fn is_transposed(&self) -> bool {
        self.format == Format::Float && self.rows.len() > 1 && self.rows.is_run(0..2)
    }

    pub fn transposed(self) -> Self {
        assert_eq!(self.format, Format::Float, "words cannot be transposed");
        Self { rows: self.columns, columns: self.rows, ..self }
    }
}

impl<'a, T> From<ArrayView2<'a, T>> for Matrix<'a, T> {
    fn from(view: ArrayView2<'a, T>) -> Self {
        let rows = axis_of(view.nrows(), view.strides()[0]);
        Self::of_floats(view.as_ptr(), rows, axis_of(view.ncols(), view.strides()[1]))
    }
}

/// A product's destination: rows of `width` consecutive elements, all writable for `'a`. Listed
/// rows may overlap, in which case an accumulating product adds each in turn.
pub struct Output<'a, T> {
    pub(super) start: *mut T,
    pub(super) rows: Axis<'a>,
    pub(super) width: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared `Output` offers no safe way to its elements.
unsafe impl<T: Send> Sync for Output<'_, T> {}

impl<'a, T> Output<'a, T> {
    pub fn new(values: &'a mut [T], rows: Axis<'a>, width: usize) -> Self {
        assert_within(values.len(), rows, Axis::Strided { len: width, stride: 1 });
        Self { start: values.as_mut_ptr(), rows, width, borrow: PhantomData }
    }

    /// The rows from element `first` on.
    ///
    /// # Safety
    /// Nothing else may touch those rows while this lives.
    pub unsafe fn within(
        values: SharedSlice<'a, T>,
        first: usize,
        rows: Axis<'a>,
        width: usize,
    ) -> Self {
        Self {
            start: values.checked_ptr(first, rows.extent(width)),
            rows,
            width,
            borrow: PhantomData,
        }
    }
}

impl<'a, T> From<ArrayViewMut2<'a, T>> for Output<'a, T> {
    fn from(mut view: ArrayViewMut2<'a, T>) -> Self {
        let consecutive = view.is_empty() || view.ncols() == 1 || view.strides()[1] == 1;
        assert!(consecutive, "an output's rows must be consecutive elements");
        let rows = axis_of(view.nrows(), view.strides()[0]);
        Self { start: view.as_mut_ptr(), rows, width: view.ncols(), borrow: PhantomData }
    }
}
