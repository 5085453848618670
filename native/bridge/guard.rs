//! Turns errors and panics into Java exceptions, so that none crosses JNI and ends the JVM.

use std::any::Any;

use jni::errors::ErrorPolicy;
use jni::strings::{JNIStr, JNIString};
use jni::{Env, EnvUnowned, jni_str};

use super::logging;
use crate::error::{Error, Result};

/// Runs the body of a native method, and then hands any log records to the JVM. After a failure it
/// returns a default value, which the JVM ignores because an exception is pending.
pub fn guarded<'local, T: Default + 'local>(
    unowned: &mut EnvUnowned<'local>,
    body: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    unowned
        .with_env(|env| {
            let result = body(env);
            logging::deliver(env);
            result
        })
        .resolve::<Throw>()
}

/// Chooses the exception for each kind of failure.
struct Throw;

impl<T: Default> ErrorPolicy<T, Error> for Throw {
    type Captures<'local: 'call, 'call> = ();

    fn on_error<'local: 'call, 'call>(
        env: &mut Env<'local>,
        _: &mut (),
        error: Error,
    ) -> jni::errors::Result<T> {
        // A failed allocation is not thrown as an `OutOfMemoryError`, because Spark would then end
        // the executor.
        let class = match error {
            Error::Argument(_) | Error::Jni(jni::errors::Error::NullPtr(_)) => {
                jni_str!("java/lang/IllegalArgumentException")
            }
            Error::State(_) => jni_str!("java/lang/IllegalStateException"),
            Error::Image(_) => jni_str!("java/io/IOException"),
            _ => jni_str!("java/lang/RuntimeException"),
        };
        throw(env, class, &error.to_string())
    }

    fn on_panic<'local: 'call, 'call>(
        env: &mut Env<'local>,
        _: &mut (),
        payload: Box<dyn Any + Send>,
    ) -> jni::errors::Result<T> {
        // A panic's payload is a `String` if its message was formatted, and otherwise a `&str`.
        let cause = payload.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        let message = format!("Firesteel's native code failed ({cause}); please report this bug");
        throw(env, jni_str!("java/lang/RuntimeException"), &message)
    }
}

fn throw<T: Default>(env: &mut Env, class: &JNIStr, message: &str) -> jni::errors::Result<T> {
    // If a Java exception is already pending, it caused this failure, so it is kept.
    if !env.exception_check() {
        // The `jni` crate returns an error even when the throw succeeds, since an exception is then
        // pending.
        let _ = env.throw_new(class, JNIString::from(message));
    }
    Ok(T::default())
}
