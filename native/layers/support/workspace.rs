//! Memory that layers keep from call to call, so that a pass need not allocate. To *pack* a matrix
//! is to copy it into the order in which [`crate::gemm`] reads a right operand.

use std::sync::Arc;

use super::column_sums::ColumnSums;
use crate::cpu::Cpu;
use crate::error::Result;
use crate::gemm::{Packed, Quantization, QuantizedRows};
use crate::layers::Weights;
use crate::memory::{BFloat16, Buffer, Claim};
use crate::simd::Real;

/// The threads and scratch memory that the layers of one network share. No layer may rely on its
/// contents from an earlier call.
pub struct Workspace<T: Real> {
    pub cpu: Cpu,
    /// One for each thread that may come into use.
    pub(crate) scratch: Vec<Scratch<T>>,
    /// Scratch memory that all threads of a pass use together.
    pub(crate) shared: Buffer<T>,
    /// The buffer that [`with_room`](Self::with_room) lends.
    between: Buffer<T>,
    pub(in crate::layers) column_sums: ColumnSums<T>,
    /// Weights that are packed for one call.
    pub(in crate::layers) packs: Packs<T>,
}

impl<T: Real> Workspace<T> {
    pub fn new(cpu: Cpu) -> Self {
        let empty = || Scratch { packed: Packed::shallow(), ..Scratch::default() };
        let scratch = std::iter::repeat_with(empty).take(cpu.max_threads()).collect();
        Self {
            cpu,
            scratch,
            shared: Buffer::default(),
            between: Buffer::default(),
            column_sums: ColumnSums::default(),
            packs: Packs::default(),
        }
    }

    /// Calls `run` with a buffer of `len` values and the rest of the workspace. A layer that runs
    /// two others passes the first one's output to the second in it.
    pub(in crate::layers) fn with_room(
        &mut self,
        len: usize,
        run: impl FnOnce(&mut Self, &mut [T]) -> Result<()>,
    ) -> Result<()> {
        let mut between = std::mem::take(&mut self.between);
        run(self, between.reserve(len)?)?;
        self.between = between;
        Ok(())
    }
}

/// Each thread's place to pack for [`add_product`](crate::gemm::add_product).
pub(crate) fn packs<T: Real>(
    scratch: &mut [Scratch<T>],
) -> impl ExactSizeIterator<Item = &mut Packed<T>> {
    scratch.iter_mut().map(|thread| &mut thread.turned)
}

/// One thread's scratch memory. Each layer uses the plain buffers as it likes.
#[derive(Default)]
pub(crate) struct Scratch<T: Real> {
    /// The right operand of a weight gradient.
    pub packed: Packed<T>,
    /// Any other right operand that is packed for a single GEMM.
    pub turned: Packed<T>,
    /// The rows of a left operand in int8.
    pub quantized: QuantizedRows<T>,
    /// A convolution's images in int8, and what the bytes of each stand for.
    pub bytes: Buffer<u8>,
    pub quantizations: Buffer<Quantization<T>>,
    /// A convolution's padded images in bfloat16.
    pub halves: Buffer<BFloat16>,
    pub values: Buffer<T>,
    pub spare: Buffer<T>,
    pub sums: Buffer<T>,
    pub totals: Buffer<f64>,
}

/// A list of packed matrices. A convolution may have one for every few weights, so the list's own
/// memory counts as live too.
#[derive(Default)]
pub(crate) struct Packs<T: Real> {
    list: Vec<Packed<T>>,
    claim: Claim,
}

impl<T: Real> Packs<T> {
    /// Returns the first `count` matrices, which keep their memory from earlier calls.
    pub fn first(&mut self, count: usize) -> Result<&mut [Packed<T>]> {
        // The 80 bytes allow for what alignment and the allocator add to each matrix.
        let each = size_of::<Packed<T>>() + 80;
        if count > self.list.len() {
            self.claim = Claim::of(count as u128 * each as u128)?;
            self.list.resize_with(count, Packed::default);
        }
        Ok(&mut self.list[..count])
    }

    pub fn all(&self) -> &[Packed<T>] {
        &self.list
    }
}

/// Something derived from the weights, made again only when they change.
#[derive(Default)]
pub(crate) struct PerVersion<V> {
    value: V,
    version: Option<u64>,
    cached: Option<Arc<V>>,
}

impl<V: Default + Send + Sync + 'static> PerVersion<V> {
    /// Like [`get`](Self::get), but the value is made once for all networks that share these
    /// weights. The cache tells values apart by their type, so a layer may have only one of each.
    pub fn shared<T>(
        &mut self,
        weights: Weights<T>,
        refresh: impl FnOnce(&mut V) -> Result<()>,
    ) -> Result<&V> {
        let Some(cache) = weights.cache else { return self.get(weights.version, refresh) };
        let form = self.cached.take().map_or_else(|| cache.get(weights.values, refresh), Ok)?;
        Ok(self.cached.insert(form))
    }
}

impl<V> PerVersion<V> {
    /// Returns the value, after calling `refresh` if it was not made for this version of the
    /// weights.
    pub fn get(&mut self, version: u64, refresh: impl FnOnce(&mut V) -> Result<()>) -> Result<&V> {
        if self.version.take() != Some(version) {
            refresh(&mut self.value)?;
        }
        self.version = Some(version);
        Ok(&self.value)
    }
}
