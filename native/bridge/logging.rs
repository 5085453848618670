//! Hands `log` records to the JVM's `NativeLog`. Worker threads are not attached to the JVM, so
//! records wait in a queue until a native method returns.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use jni::{Env, JValue, jni_sig, jni_str};
use log::{Level, LevelFilter, Log, Metadata, Record};

/// The process's logger. It keeps only this crate's records, and drops those of its dependencies.
struct Queue {
    records: Mutex<Vec<(Level, String)>>,
    /// Whether there may be records. Most native calls find none, and so need not take the lock.
    waiting: AtomicBool,
}

static QUEUE: Queue = Queue { records: Mutex::new(Vec::new()), waiting: AtomicBool::new(false) };

impl Log for Queue {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let entry = (record.level(), record.args().to_string());
            self.records.lock().unwrap_or_else(PoisonError::into_inner).push(entry);
            self.waiting.store(true, Ordering::Release);
        }
    }

    fn flush(&self) {}
}

pub fn install() {
    // This fails only when the logger is installed already.
    let _ = log::set_logger(&QUEUE);
    log::set_max_level(LevelFilter::Debug);
}

/// Sends the queued records. They stay queued while an exception is pending, since JNI then allows
/// no call into Java.
pub fn deliver(env: &mut Env) {
    if !QUEUE.waiting.load(Ordering::Acquire) || env.exception_check() {
        return;
    }
    QUEUE.waiting.store(false, Ordering::Release);
    let records =
        std::mem::take(&mut *QUEUE.records.lock().unwrap_or_else(PoisonError::into_inner));
    for (level, message) in records {
        // The frame frees JNI's local reference to each message.
        let sent = env.with_local_frame(4, |env| {
            let message = env.new_string(message)?;
            env.call_static_method(
                jni_str!("firesteel/bridge/NativeLog"),
                jni_str!("record"),
                jni_sig!("(ILjava/lang/String;)V"),
                &[JValue::Int(level as i32), JValue::Object(&message)],
            )
            .map(drop)
        });
        // An exception from the logger is dropped. Otherwise the caller would lose its result,
        // which may be a new handle that it has to close.
        if sent.is_err() {
            env.exception_clear();
        }
    }
}
