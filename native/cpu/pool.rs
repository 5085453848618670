//! The process's worker threads. Each is started when it is first needed, serves one network at a
//! time, and lasts as long as the process.
//!
//! A network takes workers through a [`Lease`], which its [`Cpu`](super::Cpu) owns and runs every
//! parallel loop on.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder, Yield};
use smallvec::SmallVec;

use super::demand::{BusyGuard, Demand, cores_are_short};

/// How long a thread spins before it sleeps. A small training step has a dozen parallel loops of
/// well under a millisecond each, and waking a thread for each would take as long as the loop.
const SPIN_TIME: Duration = Duration::from_micros(300);

/// This many polls take a few microseconds. A thread that yielded after every poll would usually be
/// inside a system call when its work arrived.
const POLLS_PER_YIELD: usize = 64;

/// A rayon pool of one thread. A rayon scope cannot end before its jobs have run, so in one shared
/// pool a network would wait behind another's jobs. A rayon pool cannot grow either.
type Worker = ThreadPool;

/// The workers that no network has leased. The last one has been idle for the shortest time.
static IDLE: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

fn lock(workers: &Mutex<Vec<Worker>>) -> MutexGuard<'_, Vec<Worker>> {
    workers.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns `None` if the system refuses to start a thread. The other threads then do its work.
fn start_worker() -> Option<Worker> {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    static WARNING: Once = Once::new();
    let name = |_| format!("firesteel-{}", STARTED.fetch_add(1, Relaxed));
    let started = ThreadPoolBuilder::new().num_threads(1).thread_name(name).build();
    if let Err(error) = &started {
        WARNING.call_once(|| log::warn!("cannot start a kernel thread ({error}); using fewer"));
    }
    started.ok()
}

/// The workers that one network has taken from the pool. It keeps them until it is dropped, because
/// their caches contain its data.
pub struct Lease {
    /// The leased workers that are not running a loop.
    free: Mutex<Vec<Worker>>,
    demand: Arc<Demand>,
}

impl Lease {
    /// A lease for a network of `threads` threads, including the calling one. Workers join it when
    /// they are first needed.
    pub fn new(threads: usize) -> Self {
        Self { free: Mutex::default(), demand: Demand::new(threads) }
    }

    /// Runs `work` once on each of `threads` threads, including this one. If any of them panics,
    /// the panic is resumed here after all have finished.
    pub fn run(&self, threads: usize, work: &(impl Fn() + Sync)) {
        let _busy = self.demand.start_work();
        if threads <= 1 {
            return work();
        }
        let next = || lock(&self.free).pop().or_else(|| lock(&IDLE).pop()).or_else(start_worker);
        let workers = std::iter::from_fn(next).take(threads - 1).collect();
        let running = Running { lease: self, workers };
        fork(&running.workers, &self.demand, work);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut free = lock(&self.free);
        lock(&IDLE).append(&mut free);
    }
}

/// The workers of one run. They return to their lease in their old order, also after a panic.
struct Running<'a> {
    lease: &'a Lease,
    workers: SmallVec<[Worker; 32]>,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        lock(&self.lease.free).extend(self.workers.drain(..).rev());
    }
}

/// Runs `work` on this thread and on the workers. Each thread starts one worker and gives it half
/// of the rest, so that no single thread has to start them all.
fn fork(workers: &[Worker], demand: &Arc<Demand>, work: &(dyn Fn() + Sync)) {
    let (mine, delegated) = workers.split_at(workers.len() / 2);
    let Some((worker, rest)) = delegated.split_first() else { return work() };
    let done = &AtomicBool::new(false);
    worker.in_place_scope(|scope| {
        scope.spawn(move |_| {
            fork(rest, demand, work);
            keep_spinning(worker, demand);
            done.store(true, Release);
        });
        fork(mine, demand, work);
        // The scope's own wait would go to sleep at once.
        poll_briefly(|| done.load(Acquire));
    });
}

/// Called on a worker after its work. It queues a job that spins and runs further jobs as they
/// arrive, because rayon would let the thread sleep between two loops of a training step.
fn keep_spinning(worker: &Worker, demand: &Arc<Demand>) {
    // While this worker spins, this counts the threads of the network that it last served as busy.
    thread_local!(static SPINNING: RefCell<Option<BusyGuard>> = const { RefCell::new(None) });
    if SPINNING.with_borrow(|current| current.as_ref().is_some_and(|guard| guard.is_for(demand))) {
        return;
    }
    // If there was a guard, the spinning job is already running, and only the network changes.
    if SPINNING.replace(Some(demand.start_work())).is_none() {
        worker.spawn(|| {
            while poll_briefly(|| rayon::yield_now() == Some(Yield::Executed)) {}
            SPINNING.set(None);
        });
    }
}

/// Spins until `ready` returns true, and returns whether it did. It gives up after [`SPIN_TIME`],
/// or when other networks need the core.
fn poll_briefly(ready: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !cores_are_short() && started.elapsed() < SPIN_TIME {
        for _ in 0..POLLS_PER_YIELD {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        // This lets threads run that we do not count: the JVM's, and those of other processes.
        std::thread::yield_now();
    }
    false
}
