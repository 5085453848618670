//! Scales the operands of [Winograd's inner product](super), and rounds them to integers unless they
//! stay floats. Each *line*, which is a row of inputs or one output's weights, gets a scale of its
//! own, so no calibration data is needed.
//!
//! One large value in a line would leave few bits for the others. Two steps prevent that, and
//! neither changes the product:
//!
//! - Inputs with large weights are multiplied by a factor, and those weights are divided by it, as
//!   in SmoothQuant (Xiao et al., 2023). A model's largest inputs tend to have small weights.
//! - For bytes, both operands are rotated by a Hadamard matrix, which spreads each value over eight,
//!   as in QuaRot (Ashkboos et al., 2024). That wins back the bit that the additions need.

use std::arch::x86_64::*;

use super::Numbers;
use super::tile::{Avx512, LANES, TERMS, add, step};
use crate::cpu::read_ahead;
use crate::error::Result;
use crate::memory::Buffer;
use crate::simd::{Element, Isa, Simd, lines, with_simd};

/// The order of the Hadamard matrix. It mixes the same lane of this many vectors.
const MIXED: usize = 8;

/// A line is read in chunks of this many values.
pub const CHUNK: usize = MIXED * LANES;

/// A line is rounded in groups of this many words, one vector for each term of a [`step`].
pub const GROUP_WORDS: usize = TERMS * LANES;

/// The largest magnitudes of which any two add up within a byte, or within 16 bits.
const LARGEST_BYTE: f32 = 63.49;
const LARGEST_HALF: f32 = 16_383.0;

/// The greatest Euclidean length of a line of integers. A dot product is at most the product of two
/// lengths, so it fits in 32 bits, with room for what rounding adds.
const LONGEST: f32 = 46_000.0;

/// The factors of floats stay under twice this, so that the length of any finite row has a
/// reciprocal.
const HEADROOM: f32 = 1.0 / 2048.0;

/// What the product needs of a line besides its words.
#[derive(Clone, Copy, Default)]
pub struct Line {
    /// The value that 1 stands for. It is NaN if the line's length is not finite.
    pub scale: f32,
    /// Minus what [`step`] sums for this line and one of zeros, which is no part of a dot product.
    /// For integers, these are the bits of an `i32`.
    pub correction: f32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Inputs,
    Weights,
}

/// The factor for each input, padded to whole chunks. It follows from the Euclidean length of that
/// input's weights. For 16 bits it is that length, so that an input's unit does not matter. For
/// bytes it is the square root, which shares the unevenness between the two operands.
///
/// Floats take the sum of the magnitudes, because squares could leave their range. They also get
/// random signs. Otherwise the products of positive inputs with each other would pile up in a sum,
/// and round its low bits away.
pub fn balancing_factors(
    isa: Isa,
    numbers: Numbers,
    weights: &[f32],
    inputs: usize,
) -> Result<Buffer<f32>> {
    let mut factors = Buffer::zeroed(inputs.next_multiple_of(CHUNK))?;
    if numbers == Numbers::Floats {
        with_simd!(isa, f32, |_s| for row in weights.chunks(inputs) {
            factors.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight.abs());
        });
        // A power of two rounds nothing.
        let largest = factors.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        let unit = f32::from_bits(largest.to_bits() & f32::INFINITY.to_bits());
        // This is Fibonacci hashing. Hashing the squares also makes neighbours' signs independent.
        for (input, factor) in (0u32..).zip(factors.iter_mut()) {
            let is_negative = input.wrapping_pow(2).wrapping_mul(0x9e37_79b9) >> 31 == 1;
            *factor = *factor / unit * if is_negative { -HEADROOM } else { HEADROOM };
        }
        return Ok(factors);
    }
    with_simd!(isa, f32, |s| for row in weights.chunks(inputs) {
        lines::add_products(s, row, row, &mut factors[..inputs]);
    });
    for factor in factors.iter_mut() {
        *factor = if numbers == Numbers::Bytes { factor.sqrt().sqrt() } else { factor.sqrt() };
    }
    Ok(factors)
}

/// The factors for the weights that undo those of the inputs. For bytes they also undo the rotation
/// of both operands, which multiplies a dot product by its order.
pub fn weight_factors(numbers: Numbers, of_inputs: &[f32]) -> Result<Buffer<f32>> {
    let gain = if numbers == Numbers::Bytes { MIXED as f32 } else { 1.0 };
    let mut factors = Buffer::zeroed(of_inputs.len())?;
    for (factor, &of_input) in factors.iter_mut().zip(of_inputs) {
        *factor = if of_input == 0.0 { 0.0 } else { (gain * of_input).recip() };
    }
    Ok(factors)
}

/// Quantizes the lines of one operand.
pub struct Quantizer<'a> {
    pub numbers: Numbers,
    pub operand: Operand,
    /// What the values of a line are multiplied by first.
    pub factors: &'a [f32],
}

impl Quantizer<'_> {
    /// The floats of scratch space that lines of `inputs` values need.
    pub fn room(&self, inputs: usize) -> usize {
        (self.numbers.words(inputs) * self.numbers.per_word()).next_multiple_of(CHUNK)
    }

    /// Quantizes each line of `inputs` values into `words`, and describes it in `lines`.
    pub fn quantize<V: Element<f32>>(
        &self,
        values: &[V],
        inputs: usize,
        room: &mut [f32],
        words: &mut [f32],
        lines: &mut [Line],
    ) {
        assert!(super::is_supported());
        room.fill(0.0);
        let targets = words.chunks_mut(self.numbers.words(inputs)).zip(lines);
        for (values, (words, line)) in values.chunks(inputs).zip(targets) {
            // SAFETY: the CPU has the features.
            *line = unsafe {
                match self.numbers {
                    Numbers::Floats => self.quantize_line::<V, 1>(values, room, words),
                    Numbers::Halves => self.quantize_line::<V, 2>(values, room, words),
                    Numbers::Bytes => self.quantize_line::<V, 4>(values, room, words),
                }
            };
        }
    }

    #[target_feature(enable = "avx512bw,avx512vnni")]
    fn quantize_line<V: Element<f32>, const PER_WORD: usize>(
        &self,
        values: &[V],
        room: &mut [f32],
        words: &mut [f32],
    ) -> Line {
        // SAFETY: this function's features include those of `Avx512`.
        let s = unsafe { Avx512::assume_supported() };
        let scale = self.balance::<V, PER_WORD>(s, values, room);
        let (inverse, zero) = (s.splat(scale.recip()), _mm512_setzero_si512());
        // A line of zero inputs, as it is stored. The product of bytes takes its first factor
        // unsigned, so the words that go into it are 128 higher.
        let raised = if PER_WORD == 4 { _mm512_set1_epi8(i8::MIN) } else { zero };
        let zero_inputs = [raised, zero, raised];

        let mut excess = zero;
        let groups = room.chunks_exact(PER_WORD * GROUP_WORDS);
        for (floats, words) in groups.zip(words.chunks_exact_mut(GROUP_WORDS)) {
            // Packing shuffles the values, but it does so alike in both operands.
            let scaled = |at: usize| s.mul(s.read(floats, at * LANES), inverse);
            let rounded = |at: usize| _mm512_cvtps_epi32(scaled(at));
            let halves = |at: usize| _mm512_packs_epi32(rounded(2 * at), rounded(2 * at + 1));
            let mut group = [zero; TERMS];
            for (at, vector) in group.iter_mut().enumerate() {
                *vector = match PER_WORD {
                    1 => _mm512_castps_si512(scaled(at)),
                    2 => halves(at),
                    _ => _mm512_packs_epi16(halves(2 * at), halves(2 * at + 1)),
                };
                if self.operand == Operand::Inputs {
                    *vector = _mm512_xor_si512(*vector, zero_inputs[at]);
                }
            }
            interleave(s, group, words);
            let term = match self.operand {
                Operand::Inputs => step::<PER_WORD>(zero, group, [zero; TERMS]),
                Operand::Weights => step::<PER_WORD>(zero, zero_inputs, group),
            };
            excess = add::<PER_WORD>(excess, term);
        }
        let correction = match PER_WORD {
            1 => -_mm512_reduce_add_ps(_mm512_castsi512_ps(excess)),
            _ => f32::from_bits(_mm512_reduce_add_epi32(excess).wrapping_neg() as u32),
        };
        Line { scale, correction }
    }

    /// Writes a line times the factors to `room`, rotated if it is to be bytes, and returns the
    /// smallest scale that keeps its integers within their limits. For floats, that is its length.
    #[inline]
    #[target_feature(enable = "avx512bw,avx512vnni")]
    fn balance<V: Element<f32>, const PER_WORD: usize>(
        &self,
        s: Avx512,
        values: &[V],
        room: &mut [f32],
    ) -> f32 {
        let zero = s.constant(0.0);
        let (mut largest, mut squares, mut padded) = (zero, zero, [V::default(); CHUNK]);
        let targets = self.factors.chunks_exact(CHUNK).zip(room.chunks_exact_mut(CHUNK));
        for (chunk, (factors, target)) in values.chunks(CHUNK).zip(targets) {
            let chunk = chunk.first_chunk::<CHUNK>().unwrap_or_else(|| {
                padded[..chunk.len()].copy_from_slice(chunk);
                &padded
            });
            let mut vectors = [zero; MIXED];
            for (at, vector) in vectors.iter_mut().enumerate() {
                // One prefetch for each cache line.
                if (at * LANES).is_multiple_of(64 / size_of::<V>()) {
                    read_ahead(chunk, at * LANES);
                }
                *vector = s.mul(V::read(s, chunk, at * LANES), s.read(factors, at * LANES));
            }
            if PER_WORD == 4 {
                vectors = butterflies(s, butterflies(s, butterflies(s, vectors)));
            }
            // Each chunk is reduced on its own, so that the next need not wait for it.
            let (mut chunk_largest, mut chunk_squares) = (zero, zero);
            for (at, vector) in vectors.into_iter().enumerate() {
                s.write(target, at * LANES, vector);
                chunk_largest = s.max(chunk_largest, _mm512_abs_ps(vector));
                chunk_squares = s.mul_add(vector, vector, chunk_squares);
            }
            (largest, squares) = (s.max(largest, chunk_largest), s.add(squares, chunk_squares));
        }
        if PER_WORD == 1 {
            return length_of(s, room, _mm512_reduce_max_ps(largest));
        }
        // The term added is the most that squares can have lost by underflow.
        let length = (_mm512_reduce_add_ps(squares) + room.len() as f32 * f32::MIN_POSITIVE).sqrt();
        let limit = if PER_WORD == 4 { LARGEST_BYTE } else { LARGEST_HALF };
        let scale = (_mm512_reduce_max_ps(largest) * limit.recip()).max(length * LONGEST.recip());
        if length.is_finite() { scale } else { f32::NAN }
    }
}

/// The Euclidean length of whole chunks of `values`, but no less than the least normal float.
/// Dividing them by their `largest` magnitude keeps the squares in range.
#[inline(always)]
fn length_of(s: Avx512, values: &[f32], largest: f32) -> f32 {
    let largest = largest.max(f32::MIN_POSITIVE);
    let (inverse, mut squares) = (s.splat(largest.recip()), [s.constant(0.0); MIXED]);
    for chunk in values.chunks_exact(CHUNK) {
        for (at, sum) in squares.iter_mut().enumerate() {
            let scaled = s.mul(s.read(chunk, at * LANES), inverse);
            *sum = s.mul_add(scaled, scaled, *sum);
        }
    }
    let mut total = squares[0];
    squares[1..].iter().for_each(|&sum| total = s.add(total, sum));
    largest * s.total(total).clamp(1.0, f32::INFINITY).sqrt()
}

/// Writes the first lanes of the three vectors, then their second lanes, and so on.
#[inline]
#[target_feature(enable = "avx512f")]
fn interleave(s: Avx512, [first, second, third]: [__m512i; TERMS], words: &mut [f32]) {
    /// For each word, its lane, plus [`LANES`] times the number of its vector.
    static SOURCES: [i32; GROUP_WORDS] = {
        let (mut sources, mut at) = ([0; GROUP_WORDS], 0);
        while at < GROUP_WORDS {
            sources[at] = (at / TERMS + at % TERMS * LANES) as i32;
            at += 1;
        }
        sources
    };
    for at in [0, LANES, 2 * LANES] {
        // SAFETY: the table has a vector there.
        let sources = unsafe { _mm512_loadu_si512(SOURCES[at..].as_ptr().cast()) };
        let is_third = _mm512_cmpge_epi32_mask(sources, _mm512_set1_epi32(2 * LANES as i32));
        let of_two = _mm512_permutex2var_epi32(first, sources, second);
        let all = _mm512_mask_permutexvar_epi32(of_two, is_third, sources, third);
        s.write(words, at, _mm512_castsi512_ps(all));
    }
}

/// One of the three stages of a fast Hadamard transform: the sums of neighbours, and then their
/// differences.
#[inline(always)]
fn butterflies(s: Avx512, vectors: [__m512; MIXED]) -> [__m512; MIXED] {
    let mut mixed = vectors;
    for at in 0..MIXED / 2 {
        mixed[at] = s.add(vectors[2 * at], vectors[2 * at + 1]);
        mixed[MIXED / 2 + at] = s.sub(vectors[2 * at], vectors[2 * at + 1]);
    }
    mixed
}
