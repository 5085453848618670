//! Elementary functions on vectors. Each passes NaN through.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, SQRT_2, TAU};

use super::{Element, Real, Simd};

/// `1 / n!`, the Taylor coefficients of `exp`.
const INVERSE_FACTORIALS: [f64; 14] = {
    let mut terms = [1.0; 14];
    let mut n = 1;
    while n < terms.len() {
        terms[n] = terms[n - 1] / n as f64;
        n += 1;
    }
    terms
};

/// ln 2 in two parts. The first has nine bits, so its product with an exponent is exact.
const LN_2_HIGH: f64 = 355.0 / 512.0;
const LN_2_LOW: f64 = -2.121_944_400_546_905_8e-4;

/// Adding this rounds to an integer and leaves it, as a biased exponent, in the mantissa's low bits.
#[inline(always)]
fn rounding_constant<S: Simd>(s: S) -> S::Vector {
    s.constant((3u64 << (S::Elem::MANTISSA_BITS - 1)) as f64 + f64::from(S::Elem::EXPONENT_BIAS))
}

/// Splits `exp(x)` into `power * (1 + fraction)`, where `power` is a power of two.
#[inline(always)]
fn exp_parts<S: Simd>(s: S, x: S::Vector) -> (S::Vector, S::Vector) {
    let bias = f64::from(S::Elem::EXPONENT_BIAS);
    let limit = bias / LOG2_E;
    let x = s.min(s.constant(limit), s.max(s.constant(-limit), x));

    let rounding = rounding_constant(s);
    let biased = s.mul_add(x, s.constant(LOG2_E), rounding);
    let exponent = s.sub(biased, rounding);
    let rest = s.mul_add(exponent, s.constant(-LN_2_HIGH), x);
    let rest = s.mul_add(exponent, s.constant(-LN_2_LOW), rest);

    // With |rest| at most ln(2) / 2, the next term is below the type's rounding error.
    let degree = if size_of::<S::Elem>() == 4 { 7 } else { 13 };
    let mut series = s.constant(INVERSE_FACTORIALS[degree]);
    for &term in INVERSE_FACTORIALS[1..degree].iter().rev() {
        series = s.mul_add(series, rest, s.constant(term));
    }
    (s.shift_into_exponent(biased), s.mul(series, rest))
}

/// `exp(x)`. It gives zero where the result would be denormal, and never overflows.
#[inline(always)]
pub fn exp<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let (power, fraction) = exp_parts(s, x);
    s.mul_add(power, fraction, power)
}

/// `exp(x) - 1`, without the cancellation near zero.
#[inline(always)]
pub fn exp_minus_one<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let (power, fraction) = exp_parts(s, x);
    s.mul_add(power, fraction, s.sub(power, s.constant(1.0)))
}

/// The Taylor coefficients of `2^x`.
const EXP2_SERIES: [f64; 13] = {
    let mut terms = [1.0; 13];
    let mut n = 1;
    while n < terms.len() {
        terms[n] = terms[n - 1] * LN_2 / n as f64;
        n += 1;
    }
    terms
};

/// The cubic through 1 that is nearest to `2^x` from -1/2 to 1/2. Its relative error is 1e-4.
const EXP2_CUBIC: [f64; 4] = [1.0, 0.69328337, 0.24221497, 0.05500888];

/// `2^x` for `x` up to zero, only as accurately as a result of type `V` needs. It gives zero where
/// the result would be denormal.
#[inline(always)]
pub fn exp2_of_negative<S: Simd, V: Element<S::Elem>>(s: S, x: S::Vector) -> S::Vector {
    let x = s.max(s.constant(-f64::from(S::Elem::EXPONENT_BIAS)), x);
    let rounding = rounding_constant(s);
    let biased = s.add(x, rounding);
    let fraction = s.sub(x, s.sub(biased, rounding));
    let terms: &[f64] = match size_of::<V>() {
        2 => &EXP2_CUBIC,
        4 => &EXP2_SERIES[..7],
        _ => &EXP2_SERIES,
    };
    s.mul(s.shift_into_exponent(biased), polynomial(s, terms, fraction))
}

/// The polynomial with these coefficients, lowest power first, by Horner's rule.
#[inline(always)]
fn polynomial<S: Simd>(s: S, terms: &[f64], x: S::Vector) -> S::Vector {
    let mut sum = s.constant(terms[terms.len() - 1]);
    for &term in terms.iter().rev().skip(1) {
        sum = s.mul_add(sum, x, s.constant(term));
    }
    sum
}

#[inline(always)]
pub fn sigmoid<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let one = s.constant(1.0);
    s.div(one, s.add(one, exp(s, s.sub(s.constant(0.0), x))))
}

#[inline(always)]
pub fn tanh<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    // Beyond 20 the result rounds to 1 in both types.
    let x = s.min(s.constant(20.0), s.max(s.constant(-20.0), x));
    let excess = exp_minus_one(s, s.add(x, x));
    s.div(excess, s.add(excess, s.constant(2.0)))
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub fn ln<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let mut exponents = s.lanes(s.mul(x, s.constant(SQRT_2)));
    for exponent in &mut exponents[..S::LANES] {
        *exponent = exponent.biased_exponent();
    }
    let exponent = s.sub(s.read(&exponents, 0), s.constant(f64::from(S::Elem::EXPONENT_BIAS)));
    let mantissa = s.mul(x, s.shift_into_exponent(s.sub(rounding_constant(s), exponent)));

    // ln(m) = 2 atanh(t), and |t| is under 0.172 for m between √½ and √2.
    let one = s.constant(1.0);
    let t = s.div(s.sub(mantissa, one), s.add(mantissa, one));
    let terms = if size_of::<S::Elem>() == 4 { 5 } else { 11 };
    let mut series = s.constant(0.0);
    for term in (0..terms).rev() {
        series = s.mul_add(series, s.mul(t, t), s.constant(2.0 / f64::from(2 * term + 1)));
    }
    s.mul_add(exponent, s.constant(LN_2), s.mul(series, t))
}

/// Chebyshev coefficients of `(1 + 2z) exp(z²) erfc(z)` in `u = (z - 4) / (z + 4)`, which is smooth
/// for all `z` from 0 up. They interpolate it at 48 nodes, computed with 40 digits.
const SCALED_ERFC: [f64; 24] = [
    1.1774832005374487,
    -0.007260796620301901,
    -0.081265123236185,
    0.06009212804122225,
    -0.02875393558027666,
    0.01059566336347286,
    -0.003136927294554264,
    0.0007456494372536184,
    -0.0001369696503010054,
    1.7183861600300937e-05,
    -7.158364623450346e-07,
    -2.4261399442449534e-07,
    5.5765709395703566e-08,
    -2.1057869513809494e-09,
    -1.1717889351884957e-09,
    1.9098355172456688e-10,
    1.408871764208813e-11,
    -6.901108320480815e-12,
    9.167958364111294e-14,
    2.1454508286554553e-13,
    -1.4716575027010623e-14,
    -6.668675118770408e-15,
    7.504598509880083e-16,
    2.22009300666632e-16,
];

/// The standard normal distribution function at `x`, and `exp(-x² / 2)`. The magnitude is capped
/// far out in the tail, so that an infinity gives no NaN.
#[inline(always)]
pub fn normal_cdf<S: Simd>(s: S, x: S::Vector) -> (S::Vector, S::Vector) {
    let zero = s.constant(0.0);
    let magnitude = s.min(s.constant(100.0), s.max(s.sub(zero, x), x));
    let gaussian = exp(s, s.mul(s.mul(magnitude, magnitude), s.constant(-0.5)));
    let ratio = match size_of::<S::Elem>() {
        4 => approximate_tail_ratio(s, magnitude),
        _ => tail_ratio(s, magnitude),
    };
    let tail = s.mul(ratio, gaussian);
    (s.if_greater(x, zero, s.sub(s.constant(1.0), tail), tail), gaussian)
}

/// The normal distribution's tail beyond `magnitude`, divided by `exp(-magnitude² / 2)`.
#[inline(always)]
fn tail_ratio<S: Simd>(s: S, magnitude: S::Vector) -> S::Vector {
    let (z, four) = (s.mul(magnitude, s.constant(FRAC_1_SQRT_2)), s.constant(4.0));
    let u = s.div(s.sub(z, four), s.add(z, four));

    // Clenshaw's recurrence.
    let (mut next, mut after) = (s.constant(0.0), s.constant(0.0));
    for &term in SCALED_ERFC[1..].iter().rev() {
        (next, after) = (s.mul_add(s.add(u, u), next, s.sub(s.constant(term), after)), next);
    }
    let scaled = s.mul_add(u, next, s.sub(s.constant(SCALED_ERFC[0]), after));
    s.div(scaled, s.mul_add(z, four, s.constant(2.0)))
}

/// [`tail_ratio`] by formula 26.2.17 of Abramowitz and Stegun, with which the tail is within
/// 7.5e-8.
#[inline(always)]
fn approximate_tail_ratio<S: Simd>(s: S, magnitude: S::Vector) -> S::Vector {
    const TERMS: [f64; 5] = [0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429];
    let one = s.constant(1.0);
    let t = s.div(one, s.mul_add(magnitude, s.constant(0.2316419), one));
    let mut series = s.constant(TERMS[4] / TAU.sqrt());
    for term in [TERMS[3], TERMS[2], TERMS[1], TERMS[0]] {
        series = s.mul_add(series, t, s.constant(term / TAU.sqrt()));
    }
    s.mul(series, t)
}

/// GELU: `x Φ(x)`, only as accurately as a result of type `V` needs. That equals
/// `max(x, 0) - |x| Φ(-|x|)`, and the narrower types approximate this tail without an exponential.
/// In float the error is under 1e-6, and in bfloat16 under 1e-4.
#[inline(always)]
pub fn gelu<S: Simd, V: Element<S::Elem>>(s: S, x: S::Vector) -> S::Vector {
    // Abramowitz and Stegun 26.2.19: the tail is half this polynomial's power of -16.
    const SEXTIC: [f64; 7] =
        [1.0, 0.0498673470, 0.0211410061, 0.0032776263, 0.0000380036, 0.0000488906, 0.0000053830];
    // A minimax fit from 0 to 4.5, whose eighth power is the tail. It needs no division.
    const QUARTIC: [f64; 5] = [0.917004043, -0.090872156, -0.034035696, 0.001615050, 0.000695415];
    if size_of::<S::Elem>() == 8 {
        return s.mul(x, normal_cdf(s, x).0);
    }
    let zero = s.constant(0.0);
    let (limit, terms, squarings): (_, &[f64], _) =
        if V::IS_BFLOAT16 { (4.5, &QUARTIC, 3) } else { (12.0, &SEXTIC, 4) };
    let magnitude = s.min(s.constant(limit), s.max(s.sub(zero, x), x));
    let mut power = polynomial(s, terms, magnitude);
    for _ in 0..squarings {
        power = s.mul(power, power);
    }
    match V::IS_BFLOAT16 {
        true => s.sub(s.max(zero, x), s.mul(magnitude, power)),
        false => s.mul_add(s.div(magnitude, power), s.constant(-0.5), s.max(zero, x)),
    }
}

/// `x / 6 + 1/2`, clamped between 0 and 1.
#[inline(always)]
pub fn hard_sigmoid<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let line = s.mul_add(x, s.constant(1.0 / 6.0), s.constant(0.5));
    s.min(s.constant(1.0), s.max(s.constant(0.0), line))
}

/// Writes `exp(logit - largest)` for each logit, and returns the largest.
#[inline(always)]
pub(crate) fn shifted_exps<T: Real, S: Simd<Elem = T>>(s: S, logits: &[T], exps: &mut [T]) -> T {
    let largest = logits.iter().fold(T::neg_infinity(), |largest, &logit| largest.max(logit));
    for at in s.offsets(logits.len()) {
        s.write(exps, at, exp(s, s.sub(s.read(logits, at), s.splat(largest))));
    }
    largest
}
