//! The JNI exports that make tensors and move values between them. An [`Arena`] is one allocation
//! in which a network's activations and gradients are placed.
//!
//! Values are copied from and to JVM arrays in short regions, so the garbage collector is never
//! held up. `typed!` calls a function with the element type of a handle, `f32` or `f64`, and a
//! *workspace* handle gives a call its network's threads.

use std::any::Any;
use std::sync::{Mutex, RwLock};

use jni::Env;
use jni::objects::{JDoubleArray, JFloatArray, JIntArray, JPrimitiveArray, TypeArray};
use jni::sys::{jboolean, jint, jlong};

use super::handles::{self, Id};
use super::layers::require_bfloat16;
use super::{count, exports, typed};
use crate::cpu::{ELEMENT_WORK, add_into, pieces};
use crate::error::{Result, element_count, require};
use crate::memory::{Arena, BFloat16, Tensor};
use crate::simd;
use crate::simd::{Element, Isa, Real, with_simd};

/// The elements in a region that changes type: few enough to be converted while they are in L1.
const REGION: usize = 2048;
/// The elements in a region that is copied without conversion. It is 1 MiB of doubles, which bounds
/// how long one JNI call can delay a garbage collection.
const DIRECT_REGION: usize = 1 << 17;

exports! {
    fn create_tensor(_, double: jboolean, len: jint) -> Id {
        if double { create::<f64>(count(len)?) } else { create::<f32>(count(len)?) }
    }

    fn create_arena(_, double: jboolean) -> Id {
        Ok(if double { new_arena::<f64>() } else { new_arena::<f32>() })
    }

    fn reserve_arena(_, arena: Id, len: jlong) -> () {
        typed!(arena, run_reserve(arena, count(len)?))
    }

    // This makes `len` elements of the arena the tensor's storage, and empties any tensor that they
    // overlap.
    fn place(_, arena: Id, tensor: Id, offset: jlong, len: jint) -> () {
        typed!(arena, run_place(arena, tensor, count(offset)?, count(len)?))
    }

    fn write_images(env, tensor: Id, staging: Id, values: JFloatArray<'local>, channels: jint, pixels: jint) -> () {
        run_write_images(env, [tensor, staging], &values, [count(channels)?, count(pixels)?])
    }

    // A sealed tensor is read-only, so networks can share it.
    fn seal(_, tensor: Id) -> () {
        typed!(tensor, run_seal(tensor))
    }

    fn write_floats(env, tensor: Id, offset: jint, values: JFloatArray<'local>) -> () {
        typed!(tensor, write_dense(env, tensor, count(offset)?, &values))
    }

    fn write_doubles(env, tensor: Id, offset: jint, values: JDoubleArray<'local>) -> () {
        typed!(tensor, write_dense(env, tensor, count(offset)?, &values))
    }

    fn scatter_floats(
        env, tensor: Id, len: jint, positions: JIntArray<'local>, values: JFloatArray<'local>,
    ) -> () {
        typed!(tensor, write_sparse(env, tensor, count(len)?, &positions, &values))
    }

    fn scatter_doubles(
        env, tensor: Id, len: jint, positions: JIntArray<'local>, values: JDoubleArray<'local>,
    ) -> () {
        typed!(tensor, write_sparse(env, tensor, count(len)?, &positions, &values))
    }

    fn transpose(_, source: Id, target: Id, rows: jint, height: jint, width: jint) -> () {
        typed!(source, run_transpose(source, target, [count(rows)?, count(height)?, count(width)?]))
    }

    // This adds `source` to `target`.
    fn add(_, workspace: Id, source: Id, target: Id, len: jint) -> () {
        typed!(workspace, run_add(workspace, source, target, count(len)?))
    }

    // This rounds floats to bfloat16, or widens them again.
    fn convert(_, workspace: Id, source: Id, target: Id, len: jint, to_bfloat16: jboolean) -> () {
        match to_bfloat16 {
            true => run_convert::<f32, BFloat16>(workspace, source, target, count(len)?),
            false => run_convert::<BFloat16, f32>(workspace, source, target, count(len)?),
        }
    }

    fn read_floats(env, tensor: Id, offset: jint, values: JFloatArray<'local>) -> () {
        typed!(tensor, read(env, tensor, count(offset)?, &values))
    }

    fn read_doubles(env, tensor: Id, offset: jint, values: JDoubleArray<'local>) -> () {
        typed!(tensor, read(env, tensor, count(offset)?, &values))
    }
}

fn create<T: Real>(len: usize) -> Result<Id> {
    Ok(handles::insert::<T>(RwLock::new(Tensor::<T>::zeroed(len)?)))
}

fn new_arena<T: Real>() -> Id {
    handles::insert::<T>(Mutex::new(Arena::<T>::default()))
}

fn run_reserve<T: Real>(arena: Id, len: usize) -> Result<()> {
    handles::lock(&*handles::get::<Mutex<Arena<T>>>(arena, "arena")?)?.reserve(len)
}

fn run_place<T: Real>(arena: Id, tensor: Id, offset: usize, len: usize) -> Result<()> {
    let (arena, tensor) =
        (handles::get::<Mutex<Arena<T>>>(arena, "arena")?, handles::tensor(tensor)?);
    handles::lock(&arena)?.place(&tensor, offset..offset + len)
}

/// Writes images of `shape`, channels by pixels, in channels-last order. Each passes through
/// `staging` on its own, so that it stays in the cache while it is transposed.
fn run_write_images(
    env: &Env,
    [tensor, staging]: [Id; 2],
    array: &JFloatArray,
    shape: [usize; 2],
) -> Result<()> {
    let (tensor, staging) = (handles::tensor::<f32>(tensor)?, handles::tensor::<f32>(staging)?);
    let (mut tensor, mut staging) = (handles::write(&tensor)?, handles::write(&staging)?);
    let (size, len) = (element_count(&shape)?, array.len(env)?);
    require!(size > 0 && len % size == 0, "{len} values are no whole images of {size}");
    let image = staging.slice_mut(0, size)?;
    for (row, target) in tensor.slice_mut(0, len)?.chunks_mut(size).enumerate() {
        for (index, region) in image.chunks_mut(DIRECT_REGION).enumerate() {
            array.get_region(env, (row * size + index * DIRECT_REGION) as jint, region)?;
        }
        simd::transpose(Isa::selected()?, image, shape, target);
    }
    Ok(())
}

fn run_seal<T: Real>(tensor: Id) -> Result<()> {
    handles::write(&*handles::tensor::<T>(tensor)?)?.seal();
    Ok(())
}

/// The tensor, if its element type is that of the JVM array, so that values need no conversion.
fn same_type<'a, E: Real + TypeArray>(
    tensor: &'a mut dyn Any,
    _: &JPrimitiveArray<E>,
) -> Option<&'a mut Tensor<E>> {
    tensor.downcast_mut()
}

/// Copies a JVM array into the tensor from `offset` on, converting between float and double if
/// their types differ.
fn write_dense<T: Real>(
    env: &Env,
    tensor: Id,
    offset: usize,
    array: &JPrimitiveArray<impl Real + TypeArray>,
) -> Result<()> {
    let tensor = handles::tensor::<T>(tensor)?;
    let mut tensor = handles::write(&tensor)?;
    let len = array.len(env)?;
    if let Some(tensor) = same_type(&mut *tensor, array) {
        for (index, target) in tensor.slice_mut(offset, len)?.chunks_mut(DIRECT_REGION).enumerate()
        {
            array.get_region(env, (index * DIRECT_REGION) as jint, target)?;
        }
        return Ok(());
    }
    let target = tensor.slice_mut(offset, len)?;
    let mut region = [Real::ZERO; REGION];
    for (index, target) in target.chunks_mut(REGION).enumerate() {
        array.get_region(env, (index * REGION) as jint, &mut region[..target.len()])?;
        for (target, value) in target.iter_mut().zip(&region) {
            *target = T::of(value.widen());
        }
    }
    Ok(())
}

/// Zeroes the first `len` elements, and then writes the array's values at `positions`.
fn write_sparse<T: Real>(
    env: &Env,
    tensor: Id,
    len: usize,
    positions: &JIntArray,
    array: &JPrimitiveArray<impl Real + TypeArray>,
) -> Result<()> {
    let entries = array.len(env)?;
    require!(positions.len(env)? == entries, "sparse values and positions differ in number");
    let tensor = handles::tensor::<T>(tensor)?;
    let mut tensor = handles::write(&tensor)?;
    let target = tensor.slice_mut(0, len)?;
    target.fill(T::ZERO);
    let (mut places, mut values) = ([0; REGION], [Real::ZERO; REGION]);
    for piece in pieces(0..entries, REGION) {
        positions.get_region(env, piece.start as jint, &mut places[..piece.len()])?;
        array.get_region(env, piece.start as jint, &mut values[..piece.len()])?;
        for (&place, value) in places[..piece.len()].iter().zip(&values) {
            require!((place as usize) < len, "the sparse position {place} is not below {len}");
            target[place as usize] = T::of(value.widen());
        }
    }
    Ok(())
}

/// Fills a JVM array from the tensor's values at `offset`, converting between float and double if
/// their types differ.
fn read<T: Real>(
    env: &Env,
    tensor: Id,
    offset: usize,
    array: &JPrimitiveArray<impl Real + TypeArray>,
) -> Result<()> {
    let tensor = handles::tensor::<T>(tensor)?;
    let tensor = handles::read(&tensor)?;
    let len = array.len(env)?;
    // The downcast succeeds if the tensor's element type is that of the array.
    if let Some(tensor) = (&*tensor as &dyn Any).downcast_ref::<Tensor<_>>() {
        for (index, source) in tensor.slice(offset, len)?.chunks(DIRECT_REGION).enumerate() {
            array.set_region(env, (index * DIRECT_REGION) as jint, source)?;
        }
        return Ok(());
    }
    let source = tensor.slice(offset, len)?;
    let mut region = [Real::ZERO; REGION];
    for (index, source) in source.chunks(REGION).enumerate() {
        for (target, value) in region.iter_mut().zip(source) {
            *target = Real::of(value.widen());
        }
        array.set_region(env, (index * REGION) as jint, &region[..source.len()])?;
    }
    Ok(())
}

/// Transposes each of a batch of matrices. `shape` is their number, height and width.
fn run_transpose<T: Real>(source: Id, target: Id, shape: [usize; 3]) -> Result<()> {
    let (source, target) = (handles::tensor::<T>(source)?, handles::tensor::<T>(target)?);
    let (source, mut target) = (handles::read(&source)?, handles::write(&target)?);
    let len = element_count(&shape)?;
    let (source, target) = (source.slice(0, len)?, target.slice_mut(0, len)?);
    simd::transpose(Isa::selected()?, source, [shape[1], shape[2]], target);
    Ok(())
}

fn run_convert<A: Element<f32>, B: Element<f32>>(
    workspace: Id,
    source: Id,
    target: Id,
    len: usize,
) -> Result<()> {
    let workspace = handles::workspace::<f32>(workspace)?;
    let workspace = handles::lock(&workspace)?;
    require_bfloat16(&workspace)?;
    let (source, target) = (handles::tensor::<f32>(source)?, handles::tensor::<f32>(target)?);
    let (source, mut target) = (handles::read(&source)?, handles::write(&target)?);
    let (cpu, per_thread) = (&workspace.cpu, workspace.cpu.items_per_thread(len, ELEMENT_WORK));
    let sources = source.slice_of::<A>(0, len)?.chunks(per_thread);
    let targets = target.slice_mut_of::<B>(0, len)?.chunks_mut(per_thread);
    cpu.for_each(sources.zip(targets), |(from, to)| {
        with_simd!(cpu.isa, f32, |s| simd::convert(s, from, to));
    });
    Ok(())
}

fn run_add<T: Real>(workspace: Id, source: Id, target: Id, len: usize) -> Result<()> {
    let workspace = handles::workspace::<T>(workspace)?;
    let (source, target) = (handles::tensor::<T>(source)?, handles::tensor::<T>(target)?);
    add_into(
        &handles::lock(&workspace)?.cpu,
        handles::read(&source)?.slice(0, len)?,
        handles::write(&target)?.slice_mut(0, len)?,
    );
    Ok(())
}
