//! Detecting and capping the instruction set.

use firesteel::simd::Isa;

#[test]
fn the_cpus_vector_instructions_are_found() {
    let names: Vec<_> = Isa::supported().into_iter().map(Isa::name).collect();
    #[cfg(target_arch = "aarch64")]
    assert_eq!(names[0], "neon");
    #[cfg(target_arch = "x86_64")]
    assert_eq!(names[0] == "avx512", is_x86_feature_detected!("avx512f"));
    assert!(names.contains(&"portable"));
    assert_eq!(names.contains(&"portable-wide"), cfg!(debug_assertions));
}

#[test]
fn a_cap_limits_the_choice_however_it_is_spelled() {
    let chosen = |cap| Isa::fastest_within(cap).unwrap().name();
    let supported = Isa::supported();
    assert_eq!(chosen(""), supported[0].extended(|_| true).next().unwrap_or(supported[0]).name());
    assert_eq!(chosen(" AMX "), chosen(""));
    #[cfg(target_arch = "x86_64")]
    {
        assert_eq!(chosen(" AVX-512 "), supported[0].name());
        assert_eq!(chosen("avx2") == "avx2", is_x86_feature_detected!("avx2"));
        assert_eq!(chosen("i8mm"), "portable");
    }
    #[cfg(target_arch = "aarch64")]
    {
        assert_eq!(chosen("avx2"), chosen(""));
        assert_eq!(
            chosen("dotprod") == "dotprod",
            std::arch::is_aarch64_feature_detected!("dotprod")
        );
        assert_eq!(chosen("neon"), "neon");
    }
    assert_eq!(chosen("Portable"), "portable");
    let refusal = Isa::fastest_within("sse").unwrap_err().to_string();
    assert!(refusal.contains("FIRESTEEL_MAX_ISA is 'sse'") && refusal.contains("avx2"));
}

#[test]
fn every_extension_passes_the_check_at_start_up() {
    let all = Isa::supported().into_iter().flat_map(|isa| isa.extended(|_| true));
    let passed =
        Vec::from_iter(all.map(|isa| (isa.name(), isa.multiplies_as_plain_kernels_do().unwrap())));
    assert!(passed.iter().all(|&(_, passed)| passed), "{passed:?}");
    assert_eq!(passed.contains(&("amx-model", true)), cfg!(debug_assertions));
    #[cfg(target_arch = "aarch64")]
    assert_eq!(passed.contains(&("i8mm", true)), std::arch::is_aarch64_feature_detected!("i8mm"));
    assert_eq!(Isa::fastest_checked("").unwrap(), Isa::fastest_within("").unwrap());
}
