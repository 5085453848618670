//! The only code that knows JNI. Each export belongs to `firesteel.bridge.Native`, runs on the
//! calling JVM thread, and passes through [`guard::guarded`].
//!
//! An *export* is a native method. It names native objects by *handles*, the ids in [`handles`].

mod arrays;
mod engines;
mod guard;
mod handles;
mod images;
mod inputs;
mod layers;
mod logging;
mod optimiser;
mod passes;
mod process;
mod tables;
mod tensors;
#[cfg(feature = "text")]
mod text;
mod training;

use crate::error::{Error, Result};

/// Declares exports. Each `fn` becomes the JNI method of the same name in camel case. Its first
/// parameter names the JNI environment, or is `_`. Its body returns a `Result` of the declared
/// type, and an error becomes a Java exception.
macro_rules! exports {
    ($(fn $name:ident($env:pat_param $(, $argument:ident: $kind:ty)* $(,)?) -> $result:ty $body:block)+) => {$(
        #[jni::jni_mangle("firesteel.bridge.Native")]
        pub fn $name<'local>(
            mut unowned: jni::EnvUnowned<'local>,
            _this: jni::objects::JObject<'local>,
            $($argument: $kind),*
        ) -> $result {
            $crate::bridge::guard::guarded(&mut unowned, |$env| $body)
        }
    )+};
}
use exports;

/// Calls a generic function with the element type of a handle's object, `f32` or `f64`.
macro_rules! typed {
    ($handle:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match $crate::bridge::handles::is_double($handle) {
            true => $function::<f64>($($argument),*),
            false => $function::<f32>($($argument),*),
        }
    };
}
use typed;

/// Converts a size or an offset from the JVM, and refuses a negative one.
fn count(value: impl Into<i64>) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| Error::Argument(format!("the count {value} is negative")))
}
