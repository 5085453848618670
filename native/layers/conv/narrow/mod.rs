//! Convolution for inference in narrow types: on activations that are stored in bfloat16, or with
//! products in int8, or both.
//!
//! The layer keeps its weights only in the form that its products read. Most 3x3 filters take
//! Winograd's method in bfloat16 even when int8 is asked for, since that has a quarter of the
//! multiplications and int8 only doubles their speed. On AMD's cores, other wide layers take the
//! faster product in `inner_product`, as do the smallest images in int8. All else is in [`direct`].

mod direct;
#[cfg(target_arch = "x86_64")]
mod inner_product;

use direct::Direct;

use super::geometry::Geometry;
use super::is_depthwise;
use super::winograd::Winograd;
use crate::cpu::Cpu;
use crate::error::{Error, Result, require};
use crate::gemm::Format;
#[cfg(target_arch = "x86_64")]
use crate::gemm::inner_product::InnerProductWeights;
use crate::layers::batch_norm::Folding;
use crate::layers::support::window::Window;
use crate::layers::{Backward, Forward, Layer, Options, Packs, PerVersion, Sizes, Workspace};
use crate::memory::{BFloat16, Buffer};
use crate::simd::{Element, Isa, Real};

/// With fewer input or output channels, quantizing takes about as long as int8 saves over float.
const FEWEST_INT8_CHANNELS: usize = 64;
/// With fewer output channels, quantizing takes about as long as int8 saves over bfloat16.
const FEWEST_INT8_OUTPUTS_IN_BFLOAT16: usize = 128;

/// Whether the options ask for this layer. Depthwise convolution reads bfloat16 by itself.
pub fn is_asked_for(options: &Options) -> bool {
    options.flag("int8") || (options.flag("bfloat16") && !is_depthwise(options))
}

/// Whether each contiguous part of a patch starts on a word of two bfloat16 values. That is so if
/// a group's channels are even. With an odd number, such as a photo's three, it needs an even
/// stride and width.
pub fn offers_bfloat16(options: &Options) -> bool {
    let (Ok(window), Ok(groups)) = (Window::new(options), options.size("groups")) else {
        return false;
    };
    let has_even_steps = window.stride[1].is_multiple_of(2) && window.input[1].is_multiple_of(2);
    let has_whole_rows = groups == 1 && options.find("dilationWidth") == Some(1.0);
    window.channels.is_multiple_of(2 * groups) || (has_even_steps && has_whole_rows)
}

/// Whether int8 pays, and a pixel's bytes come in the runs of eight that GEMM reads.
pub fn offers_int8(options: &Options) -> bool {
    let [channels, outputs, groups] =
        ["channels", "outputs", "groups"].map(|name| options.size(name).unwrap_or(0));
    groups == 1 && channels.is_multiple_of(8) && channels.min(outputs) >= FEWEST_INT8_CHANNELS
}

/// Its weights are those of the general convolution, and then those of any batch norm that is
/// folded in. A second input, if it is given one, is added before the activation.
pub struct NarrowConv<T: Real> {
    kernels: Kernels<T>,
    folding: Option<Folding>,
    prepared: PerVersion<Prepared<T>>,
}

/// The ways in which a layer could compute. The CPU decides between them.
struct Kernels<T: Real> {
    direct: Direct,
    /// It is present if the geometry suits it.
    winograd: Option<Winograd<T, 3, 6>>,
    /// Whether the activations are stored in bfloat16, and not as floats.
    is_bfloat16: bool,
}

/// The way that is chosen.
enum Method<'a, T: Real> {
    Direct,
    Winograd(&'a Winograd<T, 3, 6>),
    #[cfg(target_arch = "x86_64")]
    InnerProduct,
}

/// The weights as the chosen method reads them. The other methods' fields stay empty.
#[derive(Default)]
struct Prepared<T: Real> {
    /// It is empty if there is no bias.
    bias: Buffer<T>,
    /// Each group's weights, for the direct method.
    packs: Packs<T>,
    /// Winograd's transformed filters.
    filters: Buffer<T>,
    #[cfg(target_arch = "x86_64")]
    inner_product: InnerProductWeights,
}

impl<T: Real> Kernels<T> {
    /// The fastest method. It does not depend on the batch, so neither does a result.
    fn method(&self, isa: Isa) -> Method<'_, T> {
        let winograd = self.winograd.as_ref().filter(|winograd| winograd.suits_bfloat16(isa));
        #[cfg(target_arch = "x86_64")]
        {
            let (g, format) = (&self.direct.geometry, self.direct.format);
            let is_small = g.patches.window.output_pixels() <= inner_product::SMALL_IMAGE;
            let beats_winograd = winograd.is_none() || (format == Format::Int8 && is_small);
            if self.is_bfloat16 && beats_winograd && inner_product::is_faster(isa, g, format) {
                return Method::InnerProduct;
            }
        }
        winograd.map_or(Method::Direct, Method::Winograd)
    }

    /// Fills `prepared` from the filters, in PyTorch's order, and any biases after them.
    fn pack(&self, cpu: &Cpu, values: &[T], prepared: &mut Prepared<T>) -> Result<()> {
        let direct = &self.direct;
        let (weight, bias) = values.split_at(direct.geometry.weight_count());
        prepared.bias.reserve(bias.len())?.copy_from_slice(bias);
        match self.method(cpu.isa) {
            Method::Direct => direct.pack(cpu, weight, &mut prepared.packs),
            Method::Winograd(winograd) => {
                winograd.round_filters(cpu, weight, &mut prepared.filters)
            }
            #[cfg(target_arch = "x86_64")]
            Method::InnerProduct => {
                let layer = (&direct.geometry, direct.format);
                inner_product::pack(cpu, layer, (weight, bias), &mut prepared.inner_product)
            }
        }
    }
}

impl<T: Real> NarrowConv<T> {
    pub fn new(options: &Options) -> Result<Self> {
        require!(size_of::<T>() == 4, "bfloat16 and int8 need a network in float");
        let (is_int8, is_bfloat16) = (options.flag("int8"), options.flag("bfloat16"));
        require!(
            (!is_int8 || offers_int8(options)) && (!is_bfloat16 || offers_bfloat16(options)),
            "a convolution of these channels has no such narrow form; use float"
        );
        let geometry = Geometry::new(options)?;
        let quantizes =
            is_int8 && (!is_bfloat16 || geometry.outputs >= FEWEST_INT8_OUTPUTS_IN_BFLOAT16);
        let format = if quantizes { Format::Int8 } else { Format::BFloat16 };
        let winograd = match is_bfloat16 && Winograd::<T, 3, 6>::supports(&geometry) {
            true => Some(Winograd::new(Geometry::new(options)?)?),
            false => None,
        };
        let kernels = Kernels { direct: Direct::new(geometry, format)?, winograd, is_bfloat16 };
        Ok(Self { kernels, folding: None, prepared: PerVersion::default() })
    }

    /// The same, with the batch norm after it folded in.
    pub fn folded(options: &Options) -> Result<Self> {
        let layer = Self::new(options)?;
        let folding = Folding::new(options, layer.kernels.direct.geometry.weight_count())?;
        Ok(Self { folding: Some(folding), ..layer })
    }

    /// Prepares the weights if they have changed, and returns them with the kernels that read them.
    fn prepare<V: Element<T>>(
        &mut self,
        cpu: &Cpu,
        pass: &Forward<T, V>,
    ) -> Result<(&Kernels<T>, &Prepared<T>)> {
        let Self { kernels, folding, prepared } = self;
        require!(
            V::IS_BFLOAT16 == kernels.is_bfloat16,
            "the layer was made for activations of another type; pass that type"
        );
        let weights = match folding {
            Some(folding) => folding.versioned(pass.weights, pass.state),
            None => pass.weights,
        };
        let prepared = prepared.shared(weights, |prepared| {
            // The folded floats are freed once they are packed.
            let mut folded = Buffer::default();
            if let Some(folding) = folding {
                folding.apply(weights.values, pass.state, &mut folded)?;
            }
            kernels.pack(cpu, if folding.is_some() { &folded } else { weights.values }, prepared)
        })?;
        Ok((kernels, prepared))
    }
}

impl<T: Real> Layer<T> for NarrowConv<T> {
    fn sizes(&self) -> Sizes {
        let sizes = self.kernels.direct.geometry.sizes();
        match &self.folding {
            Some(folding) => folding.sizes(sizes),
            None => sizes,
        }
    }

    fn unpacked_weights(&self) -> Option<usize> {
        Some(0)
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        // The constant keeps these kernels from being compiled for double.
        if const { size_of::<T>() != 4 } {
            unreachable!("the layer is made only for floats")
        }
        let (kernels, prepared) = self.prepare(&workspace.cpu, &pass)?;
        kernels.direct.convolve_int8(workspace, prepared, pass)
    }

    fn forward_bfloat16(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, BFloat16>,
    ) -> Result<()> {
        if const { size_of::<T>() != 4 } {
            unreachable!("the layer is made only for floats")
        }
        let (kernels @ Kernels { direct, .. }, prepared) = self.prepare(&workspace.cpu, &pass)?;
        match kernels.method(workspace.cpu.isa) {
            Method::Direct if direct.format == Format::Int8 => {
                direct.convolve_int8(workspace, prepared, pass)
            }
            Method::Direct => direct.convolve_bfloat16(workspace, prepared, pass),
            Method::Winograd(winograd) => {
                let weights = (&prepared.filters[..], &prepared.bias[..]);
                winograd.convolve_bfloat16(workspace, weights, pass.inputs[0].dense()?, pass.output)
            }
            #[cfg(target_arch = "x86_64")]
            Method::InnerProduct => {
                inner_product::convolve(workspace, &direct.geometry, &prepared.inner_product, pass)
            }
        }
    }

    fn backward(&mut self, _: &mut Workspace<T>, _: Backward<T>) -> Result<()> {
        Err(Error::State("a convolution in bfloat16 or int8 serves inference alone".into()))
    }
}
