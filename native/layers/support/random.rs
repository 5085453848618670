//! Counter-based random numbers. Each is a hash of a seed and a position, so it does not depend on
//! which thread draws it, and a backward pass can draw it again instead of storing it.

/// Thirty-two uniformly random bits.
#[inline(always)]
pub fn hash(seed: u64, position: u32) -> u32 {
    scramble(scramble(position ^ scramble(seed as u32)) ^ (seed >> 32) as u32)
}

/// A bijection with MurmurHash3's finalising constants: each input bit flips half of the output.
#[inline(always)]
fn scramble(bits: u32) -> u32 {
    let bits = (bits ^ bits >> 16).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ bits >> 13).wrapping_mul(0xc2b2_ae35);
    bits ^ bits >> 16
}
