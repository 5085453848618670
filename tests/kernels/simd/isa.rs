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
    assert_eq!(chosen(""), Isa::supported()[0].name());
    assert_eq!(chosen(" AVX-512 "), chosen(""));
    let supported = Vec::from_iter(Isa::supported().into_iter().map(Isa::name));
    let narrower = ["avx2", "neon", "portable"].into_iter().find(|name| supported.contains(name));
    assert_eq!(Some(chosen("avx2")), narrower);
    assert_eq!(chosen("Portable"), "portable");
    let refusal = Isa::fastest_within("sse").unwrap_err().to_string();
    assert!(refusal.contains("FIRESTEEL_MAX_ISA is 'sse'") && refusal.contains("avx2"));
}
