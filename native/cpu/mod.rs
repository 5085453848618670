//! Runs a kernel's loops on several threads.
//!
//! Each network has one [`Cpu`]: an instruction set, and a number of threads from the process's
//! pool. A kernel cuts its work into parts, and [`Cpu::for_each`] hands them to those threads.

mod caches;
mod demand;
mod denormals;
mod parts;
pub mod peak;
mod pool;
mod shared;
mod slices;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};

pub use caches::{Caches, SpreadPrefetch, prefetch, read_ahead};
pub use demand::cores_are_short;
pub(crate) use denormals::FlushDenormals;
pub use parts::Parts;
use pool::Lease;
pub use shared::SharedSlice;
pub use slices::{add_into, copy_into, drain_into};

use crate::error::{Result, require};
use crate::simd::Isa;

/// A larger `numThreads` is taken for a mistake, and refused.
const MAX_THREADS: usize = 1024;

/// Handing work to another thread takes about as long as this many multiply-adds, so a thread is
/// only used if it gets at least that much.
const WORK_TO_WAKE: usize = 1 << 17;

/// The cost of streaming one element through the cache, in multiply-adds. Element-wise loops pass
/// it to [`Cpu::items_per_thread`] as their work for each item.
pub const ELEMENT_WORK: usize = 16;

/// The instruction set and the threads that one network computes with.
pub struct Cpu {
    pub isa: Isa,
    /// The threads in use. The calling thread is one of them, so a single thread needs no worker.
    threads: usize,
    max_threads: usize,
    workers: Arc<Lease>,
    /// Locked during a parallel loop, so that a loop nested in it runs on the thread that calls it.
    running: Mutex<()>,
}

impl Cpu {
    pub fn new(isa: Isa, threads: usize) -> Result<Self> {
        require!(
            (1..=MAX_THREADS).contains(&threads),
            "numThreads must be between 1 and {MAX_THREADS}, but got {threads}"
        );
        let workers = Arc::new(Lease::new(threads));
        Ok(Self { isa, threads, max_threads: threads, workers, running: Mutex::default() })
    }

    /// The threads in use.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The most threads that [`use_threads`](Self::use_threads) may ask for.
    pub fn max_threads(&self) -> usize {
        self.max_threads
    }

    /// Sets the threads that later calls use. It neither starts nor wakes any.
    pub fn use_threads(&mut self, threads: usize) -> Result<()> {
        require!(
            (1..=self.max_threads).contains(&threads),
            "the threads in use must be between 1 and {}, but got {threads}",
            self.max_threads
        );
        if threads != self.threads {
            self.threads = threads;
            self.workers = Arc::new(Lease::new(threads));
        }
        Ok(())
    }

    /// A `Cpu` with `1 / teams` of these threads, for nested parallelism. Each of an outer loop's
    /// `teams` parts runs its inner loops on one of these.
    pub(crate) fn team(&self, teams: usize) -> Self {
        let (threads, workers) = ((self.threads / teams).max(1), Arc::clone(&self.workers));
        Self { isa: self.isa, threads, max_threads: threads, workers, running: Mutex::default() }
    }

    /// How many of `items` each thread should take, when one item costs `work` multiply-adds.
    pub fn items_per_thread(&self, items: usize, work: usize) -> usize {
        let threads = (items.saturating_mul(work) / WORK_TO_WAKE).clamp(1, self.threads());
        items.div_ceil(threads).max(1)
    }

    /// Runs `job` on every part in parallel, with denormals flushed to zero.
    pub fn for_each<P: Send>(
        &self,
        parts: impl ExactSizeIterator<Item = P> + Send,
        job: impl Fn(P) + Sync,
    ) {
        self.run_on_threads(parts, |next| std::iter::from_fn(next).for_each(&job));
    }

    /// Runs `worker` on as many threads as there are parts, or on all. It gets a function that
    /// returns the next part that no thread has taken.
    fn run_on_threads<P: Send>(
        &self,
        parts: impl ExactSizeIterator<Item = P> + Send,
        worker: impl Fn(&dyn Fn() -> Option<P>) + Sync,
    ) {
        let threads = parts.len().min(self.threads());
        let parts = Mutex::new(parts);
        let work = || {
            let _mode = FlushDenormals::new();
            worker(&|| parts.lock().expect("a part's iterator panicked").next());
        };
        let running = if threads > 1 { self.start_running() } else { None };
        self.workers.run(if running.is_some() { threads } else { 1 }, &work);
    }

    /// Marks this `Cpu` as running a parallel loop. It returns `None` inside another such loop.
    fn start_running(&self) -> Option<MutexGuard<'_, ()>> {
        match self.running.try_lock() {
            Ok(running) => Some(running),
            Err(TryLockError::Poisoned(after_panic)) => Some(after_panic.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// [`try_for_each`](Self::try_for_each) for jobs that need scratch space. Each thread takes one
    /// element of `scratch`, and passes it to all of its jobs.
    pub fn try_for_each_with<S: Send, P: Send>(
        &self,
        scratch: &mut [S],
        parts: impl ExactSizeIterator<Item = P> + Send,
        job: impl Fn(&mut S, P) -> Result<()> + Sync,
    ) -> Result<()> {
        let (scratch, failure) = (Mutex::new(scratch.iter_mut()), OnceLock::new());
        self.run_on_threads(parts, |next| {
            let Some(thread_scratch) = scratch.lock().expect("taking one cannot panic").next()
            else {
                return;
            };
            if let Err(error) =
                std::iter::from_fn(next).try_for_each(|part| job(thread_scratch, part))
            {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// [`for_each`](Self::for_each) for a job that can fail. If several fail, it returns one of
    /// their errors.
    pub fn try_for_each<P: Send>(
        &self,
        parts: impl ExactSizeIterator<Item = P> + Send,
        job: impl Fn(P) -> Result<()> + Sync,
    ) -> Result<()> {
        let failure = OnceLock::new();
        self.for_each(parts, |part| {
            if let Err(error) = job(part) {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// Cuts a range into pieces of `size`; the last may be shorter.
pub fn pieces(
    range: Range<usize>,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}

/// The size, at most `limit`, that cuts `total` into the fewest and most even pieces.
pub fn even_piece(total: usize, limit: usize) -> usize {
    total.div_ceil(total.div_ceil(limit.max(1)).max(1)).max(1)
}
