//! Copies the JVM arrays that are arguments of a JNI call, such as lists of handles and options.

use jni::Env;
use jni::objects::{
    JByteArray, JDoubleArray, JLongArray, JObjectArray, JPrimitiveArray, JString, TypeArray,
};
use smallvec::{Array, SmallVec, smallvec};

use super::handles::{self, Id};
use crate::error::{Result, require};
use crate::layers::Options;

/// Copies a whole JVM array of numbers.
pub fn read_all<E: TypeArray + Default>(env: &Env, array: &JPrimitiveArray<E>) -> Result<Vec<E>> {
    let mut values = vec![E::default(); array.len(env)?];
    array.get_region(env, 0, &mut values)?;
    Ok(values)
}

/// Reads the ids of native objects. It allocates nothing if they fit the inline array `A`.
pub fn read_handles<A: Array<Item = Id>>(env: &Env, array: &JLongArray) -> Result<SmallVec<A>> {
    let mut ids = smallvec![handles::NONE; array.len(env)?];
    array.get_region(env, 0, &mut ids)?;
    Ok(ids)
}

/// Reads the settings of a layer, a loss or an optimiser, which arrive as names and numbers.
pub fn read_options(
    env: &mut Env,
    names: &JObjectArray<JString>,
    values: &JDoubleArray,
) -> Result<Options> {
    let numbers = read_all(env, values)?;
    require!(names.len(env)? == numbers.len(), "each option needs one name and one value");
    let pairs = numbers.into_iter().enumerate().map(|(index, number)| {
        // The frame frees JNI's local reference to each name, so that they do not pile up.
        env.with_local_frame(2, |env| {
            Ok((names.get_element(env, index)?.try_to_string(env)?, number))
        })
    });
    pairs.collect()
}

/// Fills `bytes` from the start of `array`.
pub fn read_bytes(env: &Env, array: &JByteArray, bytes: &mut [u8]) -> Result<()> {
    // SAFETY: `i8` and `u8` have the same layout, and every bit pattern is valid for both.
    let signed = unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len()) };
    Ok(array.get_region(env, 0, signed)?)
}
