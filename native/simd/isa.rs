//! Detects the instruction sets (ISAs) of this CPU.

use super::Extension;
use crate::error::{Error, Result};

/// The environment variable that names the widest instruction set to use, its *cap*.
pub(crate) const CAP_VARIABLE: &str = "FIRESTEEL_MAX_ISA";

/// The names that a cap accepts, widest first. One setting must serve a mixed cluster, so each
/// platform knows them all.
const CAPS: [&str; 7] = ["amx", "avx512", "avx2", "i8mm", "dotprod", "neon", "portable"];

/// The instruction sets for which the kernels are compiled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
    /// AVX-512's lanes and tiles in plain arrays, so that any CPU can test their edges.
    #[cfg(debug_assertions)]
    PortableWide,
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Isa {
    kind: Kind,
    extension: Option<Extension>,
    /// Whether single-precision products round their operands to bfloat16.
    pairs: bool,
}

impl Isa {
    /// Every instruction set of this CPU, fastest first, without its extensions.
    pub fn supported() -> Vec<Isa> {
        let candidates = [
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, is_x86_feature_detected!("avx512f")),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, std::arch::is_aarch64_feature_detected!("neon")),
            (Kind::Portable, true),
            #[cfg(debug_assertions)]
            (Kind::PortableWide, true),
        ];
        candidates
            .into_iter()
            .filter_map(|(kind, found)| {
                found.then_some(Isa { kind, extension: None, pairs: false })
            })
            .collect()
    }

    /// This set with each of the CPU's extensions of it whose name is `allowed`, fastest first.
    pub fn extended(self, allowed: impl Fn(&str) -> bool) -> impl Iterator<Item = Isa> {
        let usable = move |&&(extension, kind): &&(Extension, Kind)| {
            kind == self.kind && allowed(extension.name()) && extension.request()
        };
        let all = Extension::ALL.iter().filter(usable);
        all.map(move |&(extension, _)| Isa { extension: Some(extension), ..self })
    }

    /// The fastest supported set that is no wider than `cap`. An empty cap allows all.
    pub fn fastest_within(cap: &str) -> Result<Isa> {
        Ok(Isa::all_within(cap)?[0])
    }

    /// The sets that `cap` allows, with and without extensions, fastest first.
    pub(crate) fn all_within(cap: &str) -> Result<Vec<Isa>> {
        let name = cap.trim().to_lowercase().replace(['-', '_'], "");
        let allowed = match CAPS.iter().position(|known| name.is_empty() || *known == name) {
            Some(widest) => &CAPS[widest..],
            None => {
                return Err(Error::Argument(format!(
                    "{CAP_VARIABLE} is '{cap}'; unset it, or set it to one of {}",
                    CAPS.join(", ")
                )));
            }
        };
        let is_allowed = |name: &str| allowed.contains(&name);
        let plain = Isa::supported().into_iter().filter(|isa| is_allowed(isa.name()));
        Ok(plain.flat_map(|isa| isa.extended(is_allowed).chain([isa])).collect())
    }

    pub fn name(self) -> &'static str {
        if let Some(extension) = self.extension {
            return extension.name();
        }
        match self.kind {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => "neon",
            Kind::Portable => "portable",
            #[cfg(debug_assertions)]
            Kind::PortableWide => "portable-wide",
        }
    }

    pub(crate) fn kind(self) -> Kind {
        self.kind
    }

    /// This set with products in bfloat16, if the CPU has the instruction. Tests may have it
    /// `emulated`.
    pub fn with_bfloat16(self, emulated: bool) -> Option<Isa> {
        let pairs = match self.kind {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => {
                is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512bw")
            }
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => self.has_matrix_unit(),
            _ => emulated && with_simd!(self, f32, |s| s.pairs()),
        };
        pairs.then_some(Isa { pairs, ..self })
    }

    /// Whether a product of bfloat16 values takes less time than one of floats. Without AMX, Intel's
    /// cores multiply bfloat16 no faster, while AMD's do twice the work in an instruction. Apple's have
    /// Arm's matrix instructions, but run them no faster than their floats.
    pub fn bfloat16_is_faster(self) -> bool {
        let has_fast_unit = self.has_matrix_unit() && !cfg!(target_vendor = "apple");
        self.with_bfloat16(false).is_some() && (has_fast_unit || is_amd())
    }

    /// Whether products of narrow types run on matrix instructions, and not on vectors.
    pub fn has_matrix_unit(self) -> bool {
        self.extension.is_some_and(Extension::is_matrix_unit)
    }

    pub(crate) fn extension(self) -> Option<Extension> {
        self.extension
    }

    /// This set with no extension.
    pub(crate) fn on_vectors(self) -> Isa {
        Isa { extension: None, ..self }
    }

    /// Whether the cores can add vectors at no cost to their rate of multiplying them, as AMD's can,
    /// and this set multiplies on AVX-512's vectors.
    #[cfg(target_arch = "x86_64")]
    pub fn has_spare_adders(self) -> bool {
        // A virtual machine traps the instruction that names the vendor.
        static IS_AMD: std::sync::LazyLock<bool> = std::sync::LazyLock::new(is_amd);
        let is_on_vectors = self.kind == Kind::Avx512 && !self.has_matrix_unit();
        is_on_vectors && *IS_AMD
    }

    /// Whether products round to bfloat16, and the vectors can also multiply pairs of 16-bit
    /// integers in one instruction.
    pub fn pairs_integers(self) -> bool {
        self.pairs
            && match self.kind {
                #[cfg(target_arch = "x86_64")]
                Kind::Avx512 => is_x86_feature_detected!("avx512vnni"),
                #[cfg(target_arch = "aarch64")]
                Kind::Neon => false,
                _ => true,
            }
    }

    /// This set with products in full precision, and not in bfloat16.
    pub fn exact(self) -> Isa {
        Isa { pairs: false, ..self }
    }

    /// Whether products round to bfloat16, whose instruction multiplies pairs of values.
    pub(crate) fn pairs(self) -> bool {
        self.pairs
    }
}

fn is_amd() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        // SAFETY: every x86-64 CPU has CPUID. Its first leaf spells "AuthenticAMD" on AMD's.
        #[allow(unused_unsafe, reason = "older compilers need it")]
        let vendor = unsafe { std::arch::x86_64::__cpuid(0) };
        vendor.ebx.to_le_bytes() == *b"Auth"
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Evaluates `$body` with `$simd` bound to the [`Simd`](super::Simd) of `$isa` for `$real`.
macro_rules! with_simd {
    ($isa:expr, $real:ty, |$simd:ident| $body:expr) => {
        match $isa.kind() {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Kind::Avx512 => with_simd!(@on Avx512, $real, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Kind::Avx2 => with_simd!(@on Avx2, $real, $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Kind::Neon => with_simd!(@on Neon, $real, $simd, $body),
            $crate::simd::Kind::Portable => with_simd!(@on Portable, $real, $simd, $body),
            #[cfg(debug_assertions)]
            $crate::simd::Kind::PortableWide => with_simd!(@on PortableWide, $real, $simd, $body),
        }
    };
    (@on $form:ident, $real:ty, $simd:ident, $body:expr) => {{
        use $crate::simd::{Real, Simd};
        // SAFETY: an `Isa` exists only for instruction sets that the CPU has.
        let $simd = unsafe { <<$real as Real>::$form as Simd>::assume_supported() };
        Simd::enable($simd, #[inline(always)] || $body)
    }};
}
pub(crate) use with_simd;
