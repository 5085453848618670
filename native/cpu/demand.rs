//! Counts the busy threads of all networks in the process, such as those of an executor's
//! concurrent tasks. The thread pool lets an idle worker spin only while there are enough cores for
//! all of them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock};

static BUSY_THREADS: AtomicUsize = AtomicUsize::new(0);

/// Whether the running networks together use more threads than the process has cores.
pub fn cores_are_short() -> bool {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    BUSY_THREADS.load(SeqCst) > *CORES
}

/// One network's demand for cores. All of its threads count as busy while any [`BusyGuard`] of it
/// lives. A worker that spins between two JNI calls holds a guard, so the calling thread is counted
/// too while it runs JVM code.
pub struct Demand {
    threads: usize,
    /// The number of live guards.
    guards: AtomicUsize,
}

impl Demand {
    pub fn new(threads: usize) -> Arc<Self> {
        Arc::new(Self { threads, guards: AtomicUsize::new(0) })
    }

    /// Counts the network's threads as busy, unless another guard already does.
    pub fn start_work(self: &Arc<Self>) -> BusyGuard {
        if self.guards.fetch_add(1, SeqCst) == 0 {
            BUSY_THREADS.fetch_add(self.threads, SeqCst);
        }
        BusyGuard(Arc::clone(self))
    }
}

/// Marks a network's threads as busy until it is dropped.
pub struct BusyGuard(Arc<Demand>);

impl BusyGuard {
    pub fn is_for(&self, demand: &Arc<Demand>) -> bool {
        Arc::ptr_eq(&self.0, demand)
    }
}

impl Drop for BusyGuard {
    fn drop(&mut self) {
        if self.0.guards.fetch_sub(1, SeqCst) == 1 {
            BUSY_THREADS.fetch_sub(self.0.threads, SeqCst);
        }
    }
}
