//! The thread pool: which threads run a loop, when they sleep, and what a panic leaves behind.

mod slices;

use std::collections::HashSet;
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Barrier, Mutex};
use std::thread;
use std::thread::ThreadId;

use firesteel::cpu::{Cpu, cores_are_short};
use firesteel::error::Error;
use firesteel::simd::Isa;

fn cpu(threads: usize) -> Cpu {
    Cpu::new(Isa::supported()[0], threads).unwrap()
}

/// Runs `job` on each thread in use for certain, as every part waits for all the others.
fn on_every_thread(cpu: &Cpu, job: impl Fn() + Sync) {
    let all_here = Barrier::new(cpu.threads());
    cpu.for_each(0..cpu.threads(), |_| {
        all_here.wait();
        job();
    });
}

/// The threads that run a loop of many more parts than there are threads.
fn threads_of(cpu: &Cpu) -> HashSet<ThreadId> {
    let (seen, all_here) = (Mutex::new(HashSet::new()), Barrier::new(cpu.threads()));
    cpu.for_each(0..8 * cpu.threads(), |_| {
        seen.lock().unwrap().insert(thread::current().id());
        all_here.wait();
    });
    seen.into_inner().unwrap()
}

#[test]
fn work_runs_on_exactly_the_threads_in_use() {
    let mut cpu = cpu(7);
    assert_eq!(threads_of(&cpu).len(), 7);
    for threads in [1, 3, 7, 2] {
        cpu.use_threads(threads).unwrap();
        let seen = threads_of(&cpu);
        assert_eq!(seen.len(), threads);
        assert!(seen.contains(&thread::current().id()));
    }
    for threads in [0, 8] {
        let Err(Error::Argument(refusal)) = cpu.use_threads(threads) else { panic!("{threads}") };
        assert!(refusal.contains(&format!("between 1 and 7, but got {threads}")));
    }
    assert_eq!(cpu.threads(), 2);
}

#[test]
fn a_loop_within_a_part_stays_on_its_thread() {
    let cpu = cpu(2);
    on_every_thread(&cpu, || {
        let caller = thread::current().id();
        cpu.for_each(0..1000, |_| {
            assert_eq!(thread::current().id(), caller);
            thread::yield_now();
        });
    });
}

#[test]
fn networks_at_work_together_do_not_wait_for_each_others_threads() {
    let all_here = Barrier::new(3 * 4);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| on_every_thread(&cpu(4), || _ = all_here.wait()));
        }
    });
}

#[test]
fn threads_outlive_a_network_and_serve_the_next() {
    // Other tests take from the same pool, so it need not be the same thread each time.
    let seen: HashSet<_> = (0..400).flat_map(|_| threads_of(&cpu(2))).collect();
    assert!(seen.len() < 200, "400 networks had {} threads", seen.len());
}

#[test]
#[cfg(target_os = "linux")]
fn only_the_threads_that_get_work_are_started() {
    let cpu = cpu(1024);
    cpu.for_each(0..2, |_| ());
    assert!(std::fs::read_dir("/proc/self/task").unwrap().count() < 1024);
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_worker_goes_to_sleep() {
    let (cpu, caller, worker) = (cpu(2), thread::current().id(), std::sync::OnceLock::new());
    on_every_thread(&cpu, || {
        if thread::current().id() != caller {
            worker.set(std::fs::canonicalize("/proc/thread-self").unwrap()).unwrap();
        }
    });
    let status = worker.get().unwrap().join("status");
    let sleeps = |_| {
        thread::sleep(std::time::Duration::from_millis(1));
        std::fs::read_to_string(&status).unwrap().contains("S (sleeping)")
    };
    // The bound only turns a hang into a failure.
    assert!((0..30_000).any(sleeps));
}

#[test]
fn cores_are_short_while_more_threads_are_at_work() {
    let cores = thread::available_parallelism().unwrap().get();
    let all_here = Barrier::new(cores + 1);
    thread::scope(|scope| {
        for _ in 0..=cores {
            scope.spawn(|| {
                on_every_thread(&cpu(1), || {
                    all_here.wait();
                    let short = cores_are_short();
                    all_here.wait();
                    assert!(short);
                });
            });
        }
    });
}

#[test]
#[ignore = "it needs a process of its own, which the next test starts"]
fn crowds_and_leaves() {
    let cores = thread::available_parallelism().unwrap().get();
    on_every_thread(&cpu(cores + 2), || {});
    let started = std::time::Instant::now();
    while cores_are_short() {
        assert!(started.elapsed().as_secs() < 60, "threads still count as at work");
        thread::yield_now();
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "emulators of other CPUs start no second process")]
fn cores_are_no_longer_short_once_the_work_has_ended() {
    let mut run = std::process::Command::new(std::env::current_exe().unwrap());
    let ended = run.args(["--ignored", "--exact", "cpu::crowds_and_leaves"]).output().unwrap();
    assert!(String::from_utf8_lossy(&ended.stdout).contains("ok. 1 passed"));
}

#[test]
fn a_panic_on_a_worker_reaches_the_caller_and_the_same_threads_serve_again() {
    let (cpu, caller) = (cpu(4), thread::current().id());
    let threads = threads_of(&cpu);
    for &failing in threads.iter().filter(|&&thread| thread != caller) {
        let job = || assert!(thread::current().id() != failing, "forced");
        let panic = catch_unwind(AssertUnwindSafe(|| on_every_thread(&cpu, job))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"forced"));
        assert_eq!(threads_of(&cpu), threads);
    }
}

#[test]
fn denormals_are_flushed_inside_a_kernel_and_only_there() {
    let halved = || black_box(black_box(f32::MIN_POSITIVE) / black_box(2.0)).to_bits();
    on_every_thread(&cpu(4), || assert_eq!(halved(), 0));
    assert_ne!(halved(), 0);
    assert!(catch_unwind(|| cpu(1).for_each(0..1, |_| panic!("forced"))).is_err());
    assert_ne!(halved(), 0);
}
