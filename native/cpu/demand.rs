//! Counts the threads at work in the process, so that none spins on a core that another needs.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock};

static THREADS_AT_WORK: AtomicUsize = AtomicUsize::new(0);

/// Whether the networks that are at work use more threads than the process has cores.
pub fn cores_are_short() -> bool {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    THREADS_AT_WORK.load(SeqCst) > *CORES
}

/// One network's threads. They all count while any of them is [`AtWork`], so a worker that waits
/// between two calls also speaks for its caller, which is busy in the JVM.
pub struct Demand {
    threads: usize,
    at_work: AtomicUsize,
}

impl Demand {
    pub fn new(threads: usize) -> Arc<Self> {
        Arc::new(Self { threads, at_work: AtomicUsize::new(0) })
    }

    pub fn start_work(self: &Arc<Self>) -> AtWork {
        if self.at_work.fetch_add(1, SeqCst) == 0 {
            THREADS_AT_WORK.fetch_add(self.threads, SeqCst);
        }
        AtWork(Arc::clone(self))
    }
}

pub struct AtWork(Arc<Demand>);

impl AtWork {
    pub fn is_for(&self, demand: &Arc<Demand>) -> bool {
        Arc::ptr_eq(&self.0, demand)
    }
}

impl Drop for AtWork {
    fn drop(&mut self) {
        if self.0.at_work.fetch_sub(1, SeqCst) == 1 {
            THREADS_AT_WORK.fetch_sub(self.0.threads, SeqCst);
        }
    }
}
