//! Memory that layers keep from call to call.

use std::sync::Arc;

use super::column_sums::ColumnSums;
use crate::cpu::Cpu;
use crate::error::Result;
use crate::gemm::{Packed, QuantizedRows};
use crate::layers::Weights;
use crate::memory::{Buffer, Claim};
use crate::simd::Real;

/// What the layers of one network share. Nothing in it outlives a call.
pub struct Workspace<T: Real> {
    pub cpu: Cpu,
    /// One for each thread that may come into use.
    pub(crate) scratch: Vec<Scratch<T>>,
    /// For all threads together.
    pub(crate) shared: Buffer<T>,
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

    /// For a layer that runs two others, with room for what passes between them.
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

#[derive(Default)]
pub(crate) struct Scratch<T: Real> {
    /// The right operand of a weight gradient.
    pub packed: Packed<T>,
    /// A right operand that serves once.
    pub turned: Packed<T>,
    pub quantized: QuantizedRows<T>,
    pub values: Buffer<T>,
    pub spare: Buffer<T>,
    pub sums: Buffer<T>,
    pub totals: Buffer<f64>,
}

/// Packed matrices. A convolution may have one for every few weights, so the list itself counts.
#[derive(Default)]
pub(crate) struct Packs<T: Real> {
    list: Vec<Packed<T>>,
    claim: Claim,
}

impl<T: Real> Packs<T> {
    /// The first `count`, which keep their memory from earlier calls.
    pub fn first(&mut self, count: usize) -> Result<&mut [Packed<T>]> {
        // With what aligning and the allocator add to each.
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
    /// [`get`](Self::get), but made once for all networks that share these weights. A layer has one
    /// form of each type.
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
    pub fn get(&mut self, version: u64, refresh: impl FnOnce(&mut V) -> Result<()>) -> Result<&V> {
        if self.version.take() != Some(version) {
            refresh(&mut self.value)?;
        }
        self.version = Some(version);
        Ok(&self.value)
    }
}
