//! The table of the native objects that the JVM holds by id, or *handle*: tensors, layers and the
//! like. Ids are never reused, and a call keeps its objects alive, so a stale id is an error and
//! closing during a call is safe.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError,
};

use crate::error::{Error, Result};
use crate::layers::Workspace;
use crate::memory::Tensor;
use crate::simd::Real;

pub type Id = i64;

/// Stands for an absent object.
pub const NONE: Id = 0;

type Table = BTreeMap<Id, Arc<dyn Any + Send + Sync>>;

fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> = Mutex::new(BTreeMap::new());
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the object's values are `f64` and not `f32`, which its id's lowest bit records.
pub fn is_double(id: Id) -> bool {
    id & 1 == 1
}

/// Stores an object whose element type is `T`, and returns its new id.
pub fn insert<T: Real>(object: impl Any + Send + Sync) -> Id {
    static NEXT: AtomicI64 = AtomicI64::new(1);
    let id = NEXT.fetch_add(1, Relaxed) << 1 | Id::from(size_of::<T>() == 8);
    table().insert(id, Arc::new(object));
    id
}

/// Does nothing for an id that is closed already.
pub fn close(id: Id) {
    // The object is dropped in a statement of its own, so that the table is not locked meanwhile.
    let object = table().remove(&id);
    drop(object);
}

/// The number of objects that have not been closed.
pub fn live() -> usize {
    table().len()
}

/// The object behind an id, of whatever type. `expected` names its kind in the error.
pub fn any(id: Id, expected: &str) -> Result<Arc<dyn Any + Send + Sync>> {
    let object = table().get(&id).cloned();
    object.ok_or_else(|| {
        Error::State(format!("the native {expected} {id} is closed; make a new network"))
    })
}

/// The object behind an id, which must be an `O`. `expected` names its kind in the error.
pub fn get<O: Any + Send + Sync>(id: Id, expected: &str) -> Result<Arc<O>> {
    any(id, expected)?.downcast().map_err(|_| mismatch(id, expected))
}

pub fn mismatch(id: Id, expected: &str) -> Error {
    Error::Argument(format!("the handle {id} is no {expected} of the expected precision"))
}

pub type SharedTensor<T> = Arc<RwLock<Tensor<T>>>;
/// The threads and scratch memory that the layers of one network share.
pub type SharedWorkspace<T> = Arc<Mutex<Workspace<T>>>;

pub fn tensor<T: Real>(id: Id) -> Result<SharedTensor<T>> {
    get(id, "tensor")
}

pub fn optional_tensor<T: Real>(id: Id) -> Result<Option<SharedTensor<T>>> {
    (id != NONE).then(|| tensor(id)).transpose()
}

pub fn workspace<T: Real>(id: Id) -> Result<SharedWorkspace<T>> {
    get(id, "workspace")
}

// These fail instead of waiting for a lock. A network is used by one thread at a time, so a lock
// that is already held means a misuse, and waiting for it could deadlock.

pub fn read<O>(object: &RwLock<O>) -> Result<RwLockReadGuard<'_, O>> {
    object.try_read().map_err(refusal)
}

pub fn write<O>(object: &RwLock<O>) -> Result<RwLockWriteGuard<'_, O>> {
    object.try_write().map_err(refusal)
}

pub fn lock<O>(object: &Mutex<O>) -> Result<MutexGuard<'_, O>> {
    object.try_lock().map_err(refusal)
}

fn refusal<G>(error: TryLockError<G>) -> Error {
    Error::State(String::from(match error {
        TryLockError::WouldBlock => {
            "a native object is in use by another call, or twice by this one; give each thread \
             a network of its own"
        }
        TryLockError::Poisoned(_) => "an earlier call on this network failed; make a new one",
    }))
}
