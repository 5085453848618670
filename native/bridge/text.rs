//! The JNI exports that build and run tokenizers. Text is passed as bytes, because JNI's strings are
//! not true UTF-8.

use jni::Env;
use jni::objects::{JByteArray, JIntArray};
use jni::sys::{jboolean, jint};

use super::arrays::read_bytes;
use super::handles::{self, Id};
use super::{count, exports};
use crate::error::Result;
use crate::memory::Buffer;
use crate::text::builder::build_tokenizer_json;
use crate::text::{Tokenizer, Tokens};

exports! {
    // This turns Scala's `TokenizerSpec`, as JSON, into the text of a `tokenizer.json`.
    fn build_tokenizer(env, spec: JByteArray<'local>) -> JByteArray<'local> {
        let json = build_tokenizer_json(&copy_bytes(env, &spec)?)?;
        Ok(env.byte_array_from_slice(json.as_bytes())?)
    }

    // `json` is a `tokenizer.json`. A tokenizer has no floating-point type, so the `f32` in its
    // handle means nothing.
    fn create_tokenizer(env, json: JByteArray<'local>) -> Id {
        Ok(handles::insert::<f32>(Tokenizer::new(&copy_bytes(env, &json)?)?))
    }

    // `second` is the second text of a pair, or null, and `limit` is the most tokens. The result
    // has the tokens' ids, then their type ids, and then 1 if the text was truncated or else 0.
    fn tokenize(
        env, tokenizer: Id, first: JByteArray<'local>, second: JByteArray<'local>, limit: jint,
        truncates_left: jboolean,
    ) -> JIntArray<'local> {
        let tokenizer = handles::get::<Tokenizer>(tokenizer, "tokenizer")?;
        let decode = |bytes: Buffer<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let text = |array| copy_bytes(env, array).map(decode);
        let (first, second) = (text(&first)?, (!second.is_null()).then(|| text(&second)).transpose()?);
        let Tokens { ids, types, is_truncated } =
            tokenizer.encode(&first, second.as_deref(), count(limit)?, truncates_left)?;
        let all = ids.into_iter().chain(types).chain([is_truncated.into()]);
        let all = Vec::from_iter(all.map(|number| number as jint));
        let array = JIntArray::new(env, all.len())?;
        array.set_region(env, 0, &all)?;
        Ok(array)
    }
}

/// Copies a JVM array into a buffer, which counts towards the limit on native memory.
fn copy_bytes(env: &Env, array: &JByteArray) -> Result<Buffer<u8>> {
    let mut bytes = Buffer::zeroed(array.len(env)?)?;
    read_bytes(env, array, &mut bytes)?;
    Ok(bytes)
}
