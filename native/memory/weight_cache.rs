//! A cache for what layers derive from read-only weights, such as a matrix packed for GEMM. Each
//! such *form* is kept once for all networks that share the weights.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use once_cell::sync::OnceCell;

use crate::error::Result;

/// Holds one form. It is filled outside the map's lock, so that different forms can be made at the
/// same time.
type Slot = OnceCell<Arc<dyn Any + Send + Sync>>;

/// The forms of one read-only [`Tensor`](super::Tensor). The key of a form is only the address of
/// its weights and its Rust type, so all networks that share the tensor must use the same kernels
/// and the same precision.
#[derive(Default)]
pub struct WeightCache(Mutex<BTreeMap<(usize, TypeId), Arc<Slot>>>);

impl WeightCache {
    /// Returns the form `V` of the weights `source`. The first caller makes it with `fill`, while
    /// the others wait.
    pub fn get<T, V: Default + Send + Sync + 'static>(
        &self,
        source: &[T],
        fill: impl FnOnce(&mut V) -> Result<()>,
    ) -> Result<Arc<V>> {
        let key = (source.as_ptr().addr(), TypeId::of::<V>());
        let slot =
            self.0.lock().expect("finding a slot cannot panic").entry(key).or_default().clone();
        let form = slot.get_or_try_init(|| {
            let mut form = V::default();
            fill(&mut form).map(|()| Arc::new(form) as Arc<dyn Any + Send + Sync>)
        })?;
        Ok(form.clone().downcast().expect("its key holds its type"))
    }

    /// Files the forms of `source` under `successor`, which takes its place.
    pub(super) fn move_source<T>(&mut self, source: &[T], successor: &[T]) {
        let (old, new) = (source.as_ptr().addr(), successor.as_ptr().addr());
        let slots = self.0.get_mut().expect("finding a slot cannot panic");
        *slots = (std::mem::take(slots).into_iter())
            .map(|((address, form), slot)| {
                ((if address == old { new } else { address }, form), slot)
            })
            .collect();
    }
}
