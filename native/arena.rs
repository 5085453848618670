//! One allocation for all the values of a network's passes. The planner says where each lies, and a
//! tensor that is placed over others leaves them empty, so no two ever share an element.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, RwLock, Weak};

use crate::buffer::Buffer;
use crate::error::{Error, Result, require};
use crate::simd::Real;
use crate::tensor::Tensor;

/// Elements of an arena that belong to one tensor alone.
pub struct Plot<T: Real> {
    memory: Arc<Buffer<T>>,
    range: Range<usize>,
}

impl<T: Real> Plot<T> {
    pub fn values(&self) -> &[T] {
        // SAFETY: the range lies within the memory, which is reached only through disjoint plots.
        unsafe {
            std::slice::from_raw_parts(self.memory.start().add(self.range.start), self.range.len())
        }
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `values`, and the borrow is exclusive.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.memory.start().add(self.range.start),
                self.range.len(),
            )
        }
    }
}

struct Tenant<T: Real> {
    end: usize,
    /// It may have moved on since.
    tensor: Weak<RwLock<Tensor<T>>>,
}

#[derive(Default)]
pub struct Arena<T: Real> {
    memory: Arc<Buffer<T>>,
    len: usize,
    /// By their starts.
    tenants: BTreeMap<usize, Tenant<T>>,
}

impl<T: Real> Arena<T> {
    /// Growing empties every tensor in it.
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        if len > self.len {
            self.clear(0..self.len)?;
            // Freed first, so that the old and new memory are never held together.
            *self = Self::default();
            *self = Self { memory: Arc::new(Buffer::zeroed(len)?), len, ..Self::default() };
        }
        Ok(())
    }

    /// The tensor gets whatever values lie there.
    pub fn place(&mut self, tensor: &Arc<RwLock<Tensor<T>>>, range: Range<usize>) -> Result<()> {
        require!(
            range.end <= self.len,
            "the values up to {} do not fit an arena of {}",
            range.end,
            self.len
        );
        if !range.is_empty() {
            self.clear(range.clone())?;
            self.tenants
                .insert(range.start, Tenant { end: range.end, tensor: Arc::downgrade(tensor) });
        }
        let plot = Plot { memory: Arc::clone(&self.memory), range };
        tensor.try_write().map_err(in_use)?.move_to(plot)
    }

    fn clear(&mut self, range: Range<usize>) -> Result<()> {
        while let Some((&start, tenant)) = self.tenants.range(..range.end).next_back()
            && tenant.end > range.start
        {
            if let Some(tensor) = tenant.tensor.upgrade() {
                let is_here = |plot: &Plot<T>| {
                    Arc::ptr_eq(&plot.memory, &self.memory) && plot.range.start == start
                };
                tensor.try_write().map_err(in_use)?.leave_if(is_here);
            }
            self.tenants.remove(&start);
        }
        Ok(())
    }
}

fn in_use(_: impl Sized) -> Error {
    Error::State("a tensor in that place is in use; give each thread a network of its own".into())
}
