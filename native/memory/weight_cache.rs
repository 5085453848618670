//! What layers derive from weights that will never change, kept once for all networks that share
//! those weights.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use once_cell::sync::OnceCell;

use crate::error::Result;

type Slot = OnceCell<Arc<dyn Any + Send + Sync>>;

/// The networks must have one plan and one precision, since a form is known by its source and its
/// type alone.
#[derive(Default)]
pub struct WeightCache(Mutex<BTreeMap<(usize, TypeId), Arc<Slot>>>);

impl WeightCache {
    /// The first caller fills it, while the others wait.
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
}
