//! The JNI export that makes a layer of any kind, and [`Bound`], the object behind a layer's
//! handle. The exports in `passes` run it.

use std::sync::{Arc, Mutex};

use jni::objects::{JDoubleArray, JObjectArray, JString};
use jni::sys::jint;

use super::arrays::read_options;
use super::handles::{self, Id, SharedTensor, SharedWorkspace};
use super::tables::{self, SharedTable};
use super::{count, exports, typed};
use crate::engines;
use crate::error::{Result, require};
use crate::layers::{Layer, Needs, Options, Sizes, Workspace};
use crate::simd::Real;
use crate::table::TableShape;

exports! {
    fn create_layer(
        env,
        workspace: Id,
        engine: JString<'local>,
        kind: JString<'local>,
        option_names: JObjectArray<'local, JString<'local>>,
        option_values: JDoubleArray<'local>,
        weights: Id,
        weight_offset: jint,
        state: Id,
        state_offset: jint,
        table: Id,
    ) -> Id {
        let (engine, kind) = (engine.try_to_string(env)?, kind.try_to_string(env)?);
        let options = read_options(env, &option_names, &option_values)?;
        let memory = Memory {
            workspace,
            weights,
            weight_offset: count(weight_offset)?,
            state,
            state_offset: count(state_offset)?,
            table,
        };
        typed!(workspace, create(&engine, &kind, &options, memory))
    }
}

/// The handles of the memory that a new layer uses, and where its parts of that start. [`Bound`]
/// describes each.
struct Memory {
    workspace: Id,
    weights: Id,
    weight_offset: usize,
    state: Id,
    state_offset: usize,
    table: Id,
}

/// A layer, bound to its slices of the network's weights and state.
pub struct Bound<T: Real> {
    pub layer: Box<dyn Layer<T>>,
    /// What the layer asks of its caller, against which each pass is checked.
    pub needs: Needs,
    /// Whether its inputs and its output are stored in bfloat16.
    pub is_bfloat16: bool,
    pub sizes: Sizes,
    /// The threads and scratch memory that the network's layers share.
    pub workspace: SharedWorkspace<T>,
    pub weights: SharedTensor<T>,
    pub weight_offset: usize,
    /// The network's values that no optimiser trains, such as batch norm's running statistics.
    pub state: SharedTensor<f64>,
    pub state_offset: usize,
    /// An embedding layer's table, which is stored apart from `weights`.
    pub table: Option<SharedTable<T>>,
    /// The rows of the training pass that awaits its backward pass.
    pub trained_rows: Option<usize>,
}

/// The layer behind a handle.
pub fn bound<T: Real>(layer: Id) -> Result<Arc<Mutex<Bound<T>>>> {
    handles::get(layer, "layer")
}

fn create<T: Real>(engine: &str, kind: &str, options: &Options, memory: Memory) -> Result<Id> {
    let workspace = handles::workspace::<T>(memory.workspace)?;
    let is_bfloat16 = options.flag("bfloat16");
    if is_bfloat16 {
        require_bfloat16(&*handles::lock(&workspace)?)?;
    }
    let engines::CreatedLayer { layer, needs } = engines::create::<T>(engine, kind, options)?;
    let sizes = layer.sizes();
    log::debug!("made a {engine} {kind} layer with {sizes:?}");
    Ok(handles::insert::<T>(Mutex::new(Bound {
        table: table_for(kind, layer.table_shape(), memory.table)?,
        layer,
        needs,
        sizes,
        is_bfloat16,
        workspace,
        weights: handles::tensor(memory.weights)?,
        weight_offset: memory.weight_offset,
        state: handles::tensor(memory.state)?,
        state_offset: memory.state_offset,
        trained_rows: None,
    })))
}

/// Fails unless the workspace computes in bfloat16. Only then is the CPU known to have the
/// instructions that round to it.
pub fn require_bfloat16<T: Real>(workspace: &Workspace<T>) -> Result<()> {
    require!(
        size_of::<T>() == 4 && workspace.cpu.isa.pairs(),
        "bfloat16 activations need a workspace that computes in bfloat16"
    );
    Ok(())
}

/// The table behind a handle, once it is known to be what the layer looks ids up in.
fn table_for<T: Real>(
    kind: &str,
    wanted: Option<TableShape>,
    table: Id,
) -> Result<Option<SharedTable<T>>> {
    let Some(wanted) = wanted else {
        require!(table == handles::NONE, "a layer '{kind}' has no table; pass none");
        return Ok(None);
    };
    require!(table != handles::NONE, "a layer '{kind}' needs a table; pass one");
    let table = tables::shared::<T>(table)?;
    let found = handles::read(&table)?.table.shape();
    require!(
        found == wanted,
        "the layer needs a table of {} by {}, but got one of {} by {}",
        wanted.count,
        wanted.width,
        found.count,
        found.width
    );
    Ok(Some(table))
}
