//! The JNI exports that start the library, report on it, and close any handle. Others make and
//! adjust a [`Workspace`]: the threads and scratch memory that the layers of one network share.

use std::sync::Mutex;

use jni::objects::JString;
use jni::sys::{jboolean, jdouble, jint, jlong};

use super::handles::{self, Id};
use super::{count, exports, logging, typed};
use crate::cpu::{Cpu, peak};
use crate::error::Result;
use crate::layers::Workspace;
use crate::memory;
use crate::simd::{Isa, Real};

exports! {
    // The JVM compares this with its own, to refuse a library from another build.
    fn build_id(env) -> JString<'local> {
        Ok(env.new_string(env!("FIRESTEEL_BUILD_ID"))?)
    }

    fn start(_, memory_limit: jlong) -> () {
        logging::install();
        memory::set_limit(count(memory_limit)?);
        Ok(())
    }

    fn instruction_set(env) -> JString<'local> {
        Ok(env.new_string(Isa::selected()?.name())?)
    }

    fn prefers_bfloat16(_) -> jboolean {
        Ok(Isa::selected()?.bfloat16_is_faster())
    }

    fn live_handles(_) -> jlong {
        Ok(handles::live() as jlong)
    }

    fn live_bytes(_) -> jlong {
        Ok(memory::live_bytes() as jlong)
    }

    fn allocations(_) -> jlong {
        Ok(memory::allocations() as jlong)
    }

    // Lets a test prove that a panic reaches the JVM as an exception.
    fn force_panic(_) -> () {
        panic!("forced")
    }

    fn close(_, handle: Id) -> () {
        handles::close(handle);
        Ok(())
    }

    fn create_workspace(env, precision: JString<'local>, threads: jint) -> Id {
        let precision = precision.try_to_string(env)?;
        let cpu = Cpu::new(isa_for(&precision)?, count(threads)?)?;
        Ok(if precision == "double" { new_workspace::<f64>(cpu) } else { new_workspace::<f32>(cpu) })
    }

    fn use_threads(_, workspace: Id, threads: jint) -> () {
        typed!(workspace, set_threads_in_use(workspace, count(threads)?))
    }

    // Benchmarks measure the CPU's peak with `steps` rounds of multiply-adds.
    fn peak_gflops(_, workspace: Id, steps: jint) -> jdouble {
        typed!(workspace, measure_peak(workspace, count(steps)?))
    }
}

/// The instruction set with which a network of this precision computes.
pub(super) fn isa_for(precision: &str) -> Result<Isa> {
    match precision {
        "bfloat16" => Isa::selected_for_bfloat16(),
        // What int8 does not multiply is in bfloat16 if the CPU has that.
        "int8" => Isa::selected().map(|isa| isa.with_bfloat16(false).unwrap_or(isa)),
        _ => Isa::selected(),
    }
}

fn new_workspace<T: Real>(cpu: Cpu) -> Id {
    handles::insert::<T>(Mutex::new(Workspace::<T>::new(cpu)))
}

fn set_threads_in_use<T: Real>(workspace: Id, threads: usize) -> Result<()> {
    let workspace = handles::workspace::<T>(workspace)?;
    handles::lock(&workspace)?.cpu.use_threads(threads)
}

fn measure_peak<T: Real>(workspace: Id, steps: usize) -> Result<f64> {
    let workspace = handles::workspace::<T>(workspace)?;
    Ok(peak::gflops::<T>(&handles::lock(&workspace)?.cpu, steps))
}
