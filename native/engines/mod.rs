//! Engines are the backends that run layers. `native` is this library's own kernels. `mkl` and
//! `onednn` call a library that the user installs, which is loaded on first use.
//!
//! The planner, which is the Scala code that chooses a network's kernels, asks an engine for an
//! [`offer`] for each layer, and falls back on `native` if it declines. The first forward pass then
//! calls [`create`]. A layer's *kind* is its name, such as `conv`, and its [`Needs`] say what its
//! kernel requires of the caller and what it can do.

mod embedded;
mod library;
mod mkl;
mod onednn;

use crate::error::{Error, Result, require};
use crate::layers::{Layer, Needs, Options};
use crate::loss::{self, Loss};
use crate::optim::{self, Groups, Optimiser};
use crate::simd::Real;

/// The engine of this name. It loads its library if that has not been done yet.
pub fn named<T: Real>(name: &str) -> Result<&'static dyn Engine<T>> {
    Ok(match name {
        "native" => &embedded::NativeEngine,
        "mkl" => mkl::Mkl::loaded()?,
        "onednn" => onednn::OneDnn::loaded()?,
        _ => return Err(Error::Argument(format!("there is no engine '{name}'"))),
    })
}

/// How an engine would run a layer, or `None` if it declines. This creates no layer and allocates
/// no tensor.
pub fn offer<T: Real>(engine: &str, kind: &str, options: &Options) -> Result<Option<Offer>> {
    let engine = named::<T>(engine)?;
    let Some(needs) = admitted_needs(engine, kind, options)? else { return Ok(None) };
    Ok(engine.layouts(kind, options, needs)?.map(|layouts| Offer { layouts, needs }))
}

/// Creates a layer that the engine has offered. It fails if the layer leaves an option unread.
pub fn create<T: Real>(name: &str, kind: &str, options: &Options) -> Result<CreatedLayer<T>> {
    let engine = named::<T>(name)?;
    options.read_all(format_args!("the {name} layer {kind}"), |options| {
        let needs = admitted_needs(engine, kind, options)?.ok_or_else(|| {
            Error::Argument(format!(
                "the engine {name} has no layer '{kind}' with these options; make one that it offers"
            ))
        })?;
        require!(
            !options.flag("bfloat16") || needs.offers_bfloat16,
            "the {name} layer {kind} cannot store these activations in bfloat16; pass floats"
        );
        let layer = engine.create(kind, options)?;
        // The planner marks every layer of a frozen module, whether or not it has weights.
        if layer.sizes().weights == 0 && layer.table_shape().is_none() {
            options.ignore("frozen");
        }
        Ok(CreatedLayer { layer, needs })
    })
}

/// Creates a loss. It fails if the loss leaves an option unread.
pub fn create_loss<T: Real>(
    name: &str,
    kind: &str,
    options: &Options,
    class_weights: Vec<f64>,
) -> Result<Box<dyn Loss<T>>> {
    options.read_all(format_args!("the {name} loss {kind}"), |options| {
        named::<T>(name)?.create_loss(kind, options, class_weights)
    })
}

/// Creates a solver's optimiser. It fails if the solver leaves an option unread.
pub fn create_optimiser<T: Real>(
    name: &str,
    solver: &str,
    options: &Options,
    groups: Groups,
) -> Result<Box<dyn Optimiser<T>>> {
    options.read_all(format_args!("the {name} solver {solver}"), |options| {
        named::<T>(name)?.create_optimiser(solver, options, groups)
    })
}

/// The needs of the engine's kernel, if it has one that can also fuse the options' activation.
fn admitted_needs<T: Real>(
    engine: &dyn Engine<T>,
    kind: &str,
    options: &Options,
) -> Result<Option<Needs>> {
    Ok(engine.needs(kind, options)?.filter(|needs| needs.admits(kind, options.activation())))
}

/// A backend that runs some kinds of layer. Every engine uses the same names for layers and options
/// as `native` does. Two more options give the layouts of their tensors: `inputLayout` and
/// `outputLayout`.
pub trait Engine<T: Real>: Sync {
    /// What its kernel for this kind of layer needs from the caller, or `None` if it has no such
    /// kernel.
    fn needs(&self, kind: &str, options: &Options) -> Result<Option<Needs>>;

    /// The layouts in which it would run that kernel when the first input arrives in `inputLayout`,
    /// or `None` if it has no fast kernel for any. The flag `inputGradient` says whether the
    /// gradient of that input will be needed.
    fn layouts(&self, kind: &str, options: &Options, needs: Needs) -> Result<Option<Layouts>>;

    /// Whether its matrix products use bfloat16 when the network's precision asks for that.
    fn has_bfloat16(&self) -> bool {
        false
    }

    /// Creates a layer that it has offered. An engine with layouts of its own must also create the
    /// kind `reorder`, which copies `channels` by `pixels` from one layout to another.
    fn create(&self, kind: &str, options: &Options) -> Result<Box<dyn Layer<T>>>;

    /// Creates a loss. The default is the built-in one, which works for any engine whose tensors
    /// are in main memory.
    fn create_loss(
        &self,
        kind: &str,
        options: &Options,
        class_weights: Vec<f64>,
    ) -> Result<Box<dyn Loss<T>>> {
        loss::create(kind, options, class_weights)
    }

    /// Creates an optimiser. The default is the built-in one, as for a loss.
    fn create_optimiser(
        &self,
        solver: &str,
        options: &Options,
        groups: Groups,
    ) -> Result<Box<dyn Optimiser<T>>> {
        optim::create(solver, options, groups)
    }

    /// The name of one of this engine's own layouts, and the number of elements that a row takes in
    /// it.
    fn describe(&self, layout: Layout, _channels: usize, _pixels: usize) -> Result<(&str, usize)> {
        Err(Error::Argument(format!("the engine has no layout {}", layout.0)))
    }
}

/// The order of the elements within a row (one sample). In every layout the rows lie one after
/// another. All engines share the first two layouts, and higher numbers mean something only to the
/// engine that offered them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout(pub usize);

impl Layout {
    pub const ROW_MAJOR: Self = Self(0);
    pub const CHANNELS_LAST: Self = Self(1);

    fn of_input(options: &Options) -> Result<Self> {
        options.count("inputLayout").map(Self)
    }

    fn of_output(options: &Options) -> Result<Self> {
        options.count("outputLayout").map(Self)
    }

    /// Fails if the options ask for another layout. A kernel that runs in this one alone calls it.
    fn check_options(self, options: &Options) -> Result<()> {
        for name in ["inputLayout", "outputLayout"] {
            let asked = options.optional_count(name)?.unwrap_or(self.0);
            require!(
                asked == self.0,
                "the option '{name}' is {asked}, but this layer runs in layout {}; use the layouts \
                 that its engine offered",
                self.0
            );
        }
        Ok(())
    }
}

/// The layouts in which a layer reads and writes its tensors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layouts {
    /// The layout that all inputs must have.
    pub input: Layout,
    pub output: Layout,
}

impl Layouts {
    pub fn both(layout: Layout) -> Self {
        Self { input: layout, output: layout }
    }
}

/// An engine's answer to the planner: the layouts in which it would run a layer, and what that
/// kernel needs.
#[derive(Debug, PartialEq)]
pub struct Offer {
    pub layouts: Layouts,
    pub needs: Needs,
}

/// A layer, with the needs that its caller must meet.
pub struct CreatedLayer<T: Real> {
    pub layer: Box<dyn Layer<T>>,
    pub needs: Needs,
}
