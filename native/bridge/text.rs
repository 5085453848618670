//! Exports that tokenise. Text crosses as bytes, because JNI's strings are not true UTF-8.

use jni::Env;
use jni::objects::{JByteArray, JIntArray};
use jni::sys::{jboolean, jint};

use super::arrays::read_bytes;
use super::handles::{self, Id};
use super::{count, exports};
use crate::error::Result;
use crate::memory::Buffer;
use crate::text::{Tokenizer, Tokens};

exports! {
    fn create_tokenizer(env, description: JByteArray<'local>) -> Id {
        Ok(handles::insert::<f32>(Tokenizer::new(&bytes_of(env, &description)?)?))
    }

    fn tokenize(
        env, tokenizer: Id, first: JByteArray<'local>, second: JByteArray<'local>, limit: jint,
        keeps_end: jboolean,
    ) -> JIntArray<'local> {
        let tokenizer = handles::get::<Tokenizer>(tokenizer, "tokenizer")?;
        let text = |array| bytes_of(env, array).map(|own| String::from_utf8_lossy(&own).into_owned());
        let (first, second) = (text(&first)?, (!second.is_null()).then(|| text(&second)).transpose()?);
        let Tokens { ids, types, is_truncated } =
            tokenizer.encode(&first, second.as_deref(), count(limit)?, keeps_end)?;
        let all = ids.into_iter().chain(types).chain([is_truncated.into()]);
        let all = Vec::from_iter(all.map(|number| number as jint));
        let array = JIntArray::new(env, all.len())?;
        array.set_region(env, 0, &all)?;
        Ok(array)
    }
}

fn bytes_of(env: &Env, array: &JByteArray) -> Result<Buffer<u8>> {
    let mut bytes = Buffer::zeroed(array.len(env)?)?;
    read_bytes(env, array, &mut bytes)?;
    Ok(bytes)
}
