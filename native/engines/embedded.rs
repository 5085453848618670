//! The engine `native`, which runs this library's own kernels and needs nothing installed. An
//! [`Engine`] is a backend for layers, and this one takes whatever the others decline.

use super::{Engine, Layout, Layouts};
use crate::error::Result;
use crate::layers::{self, Kind, Layer, Needs, Options};
use crate::simd::Real;

/// Finds each kind of layer by its name in [`crate::layers`].
pub struct NativeEngine;

impl<T: Real> Engine<T> for NativeEngine {
    fn needs(&self, kind: &str, options: &Options) -> Result<Option<Needs>> {
        let kind = Kind::<T>::named(kind).filter(|kind| (kind.accepts)(options));
        Ok(kind.map(|kind| (kind.needs)(options)))
    }

    fn layouts(&self, _: &str, _: &Options, needs: Needs) -> Result<Option<Layouts>> {
        Ok(Some(Layouts::both(layout_for(needs))))
    }

    fn create(&self, kind: &str, options: &Options) -> Result<Box<dyn Layer<T>>> {
        if let Some(needs) = Engine::<T>::needs(self, kind, options)? {
            layout_for(needs).check_options(options)?;
        }
        layers::create(kind, options)
    }

    fn has_bfloat16(&self) -> bool {
        true
    }
}

/// The one layout, or order of a sample's elements, in which a kernel with these needs runs.
fn layout_for(needs: Needs) -> Layout {
    if needs.row_major { Layout::ROW_MAJOR } else { Layout::CHANNELS_LAST }
}
