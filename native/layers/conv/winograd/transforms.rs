//! Winograd's transforms along one axis, which give four outputs of a filter of `N - 3` taps
//! (weights) from `N` products.
//!
//! This is the Toom-Cook construction: it evaluates polynomials at zero, at pairs of points `±p`,
//! and at infinity, in that order.

#![expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]

use crate::simd::Simd;

/// The number of output pixels along each side of a tile.
pub const OUTPUTS: usize = 4;

/// A polynomial's coefficients, lowest first.
type Polynomial = [f64; 4];

/// The `N` points at which polynomials are evaluated, and the constants that follow from them.
struct Points<const N: usize>;

impl<const N: usize> Points<N> {
    const PAIRS: usize = N / 2 - 1;

    /// The positive point of each pair, chosen to keep the rounding error small.
    const AT: [f64; 3] = match N {
        6 => [0.625, 1.5, 0.0],
        8 => [0.5, 1.0, 2.0],
        _ => panic!("there are points for three taps and for five"),
    };

    /// In `x²`: the polynomials that vanish at all pairs but one, and last the one for all pairs.
    const VANISHING: [Polynomial; 4] =
        [Self::vanishing(0), Self::vanishing(1), Self::vanishing(2), Self::vanishing(3)];

    /// Each pair's powers.
    const POWERS: [[f64; 5]; 3] = [Self::powers(0), Self::powers(1), Self::powers(2)];

    /// Each pair's powers, over the product of its distances to the other points.
    const SCALED_POWERS: [[f64; 5]; 3] = [Self::scaled(0), Self::scaled(1), Self::scaled(2)];

    /// For [`unit_filter`] and [`output_of_unit_filter`]: each pair's powers, where the length of
    /// the filter's `taps` factors has moved from the first to the second.
    #[inline(always)]
    fn rebalanced(taps: usize) -> [[[f64; 5]; 3]; 2] {
        let (mut of_filter, mut of_output) = (Self::SCALED_POWERS, Self::POWERS);
        for pair in 0..Self::PAIRS {
            let mut squares = 0.0;
            for k in 0..taps {
                squares += of_filter[pair][k] * of_filter[pair][k];
            }
            for k in 0..5 {
                of_filter[pair][k] /= squares.sqrt();
                of_output[pair][k] *= squares.sqrt();
            }
        }
        [of_filter, of_output]
    }

    /// The product of `x² - p²` over every pair `±p` but number `skipped`.
    const fn vanishing(skipped: usize) -> Polynomial {
        let (mut product, mut pair) = ([1.0, 0.0, 0.0, 0.0], 0);
        while pair < Self::PAIRS {
            if pair != skipped {
                let ([a, b, c, d], root) = (product, Self::AT[pair] * Self::AT[pair]);
                product = [-root * a, a - root * b, b - root * c, c - root * d];
            }
            pair += 1;
        }
        product
    }

    const fn powers(pair: usize) -> [f64; 5] {
        let p = Self::AT[pair];
        [1.0, p, p * p, p * p * p, p * p * p * p]
    }

    const fn scaled(pair: usize) -> [f64; 5] {
        let (p, q) = (Self::powers(pair), Self::vanishing(pair));
        let by = 0.5 / (p[2] * (q[0] + q[1] * p[2] + q[2] * p[4]));
        [by, by * p[1], by * p[2], by * p[3], by * p[4]]
    }
}

/// `factor * scaled + plain`.
#[inline(always)]
fn axpy<S: Simd>(s: S, factor: f64, scaled: S::Vector, plain: S::Vector) -> S::Vector {
    s.mul_add(s.constant(factor), scaled, plain)
}

/// The sum of `factors[k] * terms[first + 2k]` up to `last`, whose factor is one.
#[inline(always)]
fn monic<S: Simd>(
    s: S,
    factors: Polynomial,
    terms: &[S::Vector],
    first: usize,
    last: usize,
) -> S::Vector {
    let mut sum = terms[first + 2 * last];
    for k in 0..last {
        sum = axpy(s, factors[k], terms[first + 2 * k], sum);
    }
    sum
}

/// Transforms `N` inputs. This is `Bᵀ d` in Lavin and Gray's notation.
#[inline(always)]
pub fn input<S: Simd, const N: usize>(s: S, d: [S::Vector; N]) -> [S::Vector; N] {
    let (mut result, pairs, vanishing) = (d, Points::<N>::PAIRS, Points::<N>::VANISHING);
    result[0] = monic(s, vanishing[3], &d, 0, pairs);
    result[N - 1] = monic(s, vanishing[3], &d, 1, pairs);
    for pair in 0..pairs {
        let even = monic(s, vanishing[pair], &d, 2, pairs - 1);
        let odd = monic(s, vanishing[pair], &d, 1, pairs - 1);
        result[2 * pair + 1] = axpy(s, Points::<N>::AT[pair], odd, even);
        result[2 * pair + 2] = axpy(s, -Points::<N>::AT[pair], odd, even);
    }
    result
}

/// The transpose of [`input`].
#[inline(always)]
pub fn input_gradient<S: Simd, const N: usize>(s: S, values: [S::Vector; N]) -> [S::Vector; N] {
    let (mut result, pairs, vanishing) = (values, Points::<N>::PAIRS, Points::<N>::VANISHING);
    for k in 0..=pairs {
        result[2 * k] = s.mul(s.constant(vanishing[3][k]), values[0]);
        result[2 * k + 1] = s.mul(s.constant(vanishing[3][k]), values[N - 1]);
    }
    for pair in 0..pairs {
        let (plus, minus) = (values[2 * pair + 1], values[2 * pair + 2]);
        let (even, odd) = (s.add(plus, minus), s.sub(plus, minus));
        for k in 0..pairs {
            let factor = vanishing[pair][k];
            result[2 * k + 2] = axpy(s, factor, even, result[2 * k + 2]);
            result[2 * k + 1] = axpy(s, factor * Points::<N>::AT[pair], odd, result[2 * k + 1]);
        }
    }
    result
}

/// A polynomial's value at each point, with these factors for zero and for each pair's powers.
#[inline(always)]
fn evaluate<S: Simd, const TERMS: usize, const N: usize>(
    s: S,
    terms: [S::Vector; TERMS],
    (at_zero, powers): (f64, [[f64; 5]; 3]),
) -> [S::Vector; N] {
    let mut result = [terms[TERMS - 1]; N];
    result[0] = s.mul(s.constant(at_zero), terms[0]);
    for pair in 0..Points::<N>::PAIRS {
        let factors = powers[pair];
        let mut sums =
            [s.mul(s.constant(factors[0]), terms[0]), s.mul(s.constant(factors[1]), terms[1])];
        for k in 2..TERMS {
            sums[k % 2] = axpy(s, factors[k], terms[k], sums[k % 2]);
        }
        result[2 * pair + 1] = s.add(sums[0], sums[1]);
        result[2 * pair + 2] = s.sub(sums[0], sums[1]);
    }
    result
}

/// The transpose of [`evaluate`].
#[inline(always)]
fn collect<S: Simd, const N: usize, const TERMS: usize>(
    s: S,
    values: [S::Vector; N],
    (at_zero, powers): (f64, [[f64; 5]; 3]),
) -> [S::Vector; TERMS] {
    let mut result = [s.constant(0.0); TERMS];
    (result[0], result[TERMS - 1]) = (s.mul(s.constant(at_zero), values[0]), values[N - 1]);
    for pair in 0..Points::<N>::PAIRS {
        let (plus, minus) = (values[2 * pair + 1], values[2 * pair + 2]);
        let sums = [s.add(plus, minus), s.sub(plus, minus)];
        for k in 0..TERMS {
            result[k] = axpy(s, powers[pair][k], sums[k % 2], result[k]);
        }
    }
    result
}

/// Transforms a filter. This is `G g` in Lavin and Gray's notation.
#[inline(always)]
pub fn filter<S: Simd, const TAPS: usize, const N: usize>(
    s: S,
    taps: [S::Vector; TAPS],
) -> [S::Vector; N] {
    evaluate(s, taps, (1.0 / Points::<N>::VANISHING[3][0], Points::<N>::SCALED_POWERS))
}

/// [`filter`] with each row of `G` scaled to a length of one, so that all positions have values of
/// about the same size.
#[inline(always)]
pub fn unit_filter<S: Simd, const TAPS: usize, const N: usize>(
    s: S,
    taps: [S::Vector; TAPS],
) -> [S::Vector; N] {
    evaluate(s, taps, (1.0, Points::<N>::rebalanced(TAPS)[0]))
}

/// The transpose of [`filter`].
#[inline(always)]
pub fn filter_gradient<S: Simd, const N: usize, const TAPS: usize>(
    s: S,
    sums: [S::Vector; N],
) -> [S::Vector; TAPS] {
    collect(s, sums, (1.0 / Points::<N>::VANISHING[3][0], Points::<N>::SCALED_POWERS))
}

/// Transforms the products back to outputs. This is `Aᵀ m` in Lavin and Gray's notation.
#[inline(always)]
pub fn output<S: Simd, const N: usize>(s: S, products: [S::Vector; N]) -> [S::Vector; OUTPUTS] {
    collect(s, products, (1.0, Points::<N>::POWERS))
}

/// [`output`] for products with a [`unit_filter`], whose scaling it undoes.
#[inline(always)]
pub fn output_of_unit_filter<S: Simd, const N: usize>(
    s: S,
    products: [S::Vector; N],
) -> [S::Vector; OUTPUTS] {
    let powers = Points::<N>::rebalanced(N + 1 - OUTPUTS)[1];
    collect(s, products, (1.0 / Points::<N>::VANISHING[3][0], powers))
}

/// The transpose of [`output`].
#[inline(always)]
pub fn output_gradient<S: Simd, const N: usize>(s: S, dy: [S::Vector; OUTPUTS]) -> [S::Vector; N] {
    evaluate(s, dy, (1.0, Points::<N>::POWERS))
}

/// The [`square`]s of two sources, whose entries are stored in pairs.
#[inline(always)]
pub fn paired_squares<S: Simd, const FROM: usize, const TO: usize>(
    s: S,
    transform: impl Fn([S::Vector; FROM]) -> [S::Vector; TO] + Copy,
    load: impl Fn(usize, usize, usize) -> S::Vector,
    mut store: impl FnMut(usize, usize, [S::Vector; 2]),
) {
    let mut low = [[std::mem::MaybeUninit::uninit(); TO]; TO];
    square(
        s,
        transform,
        #[inline(always)]
        |row, column| load(0, row, column),
        #[inline(always)]
        |row, column, vector| _ = low[row][column].write(vector),
    );
    square(
        s,
        transform,
        #[inline(always)]
        |row, column| load(1, row, column),
        #[inline(always)]
        |row, column, high| {
            // SAFETY: the first square wrote every entry.
            store(row, column, [unsafe { low[row][column].assume_init() }, high])
        },
    );
}

/// Unrolls a loop of up to eight iterations. The compiler would not unroll one with so long a body.
macro_rules! unrolled {
    ($index:ident in $count:expr, $body:block) => {
        unrolled!($index in $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($index:ident in $count:expr, $body:block, $($turn:literal)+) => {$(
        if const { $turn < $count } {
            let $index = std::convert::identity($turn);
            $body
        }
    )+};
}

/// Applies a transform down the columns of a square of vectors, and then along its rows.
#[inline(always)]
pub fn square<S: Simd, const FROM: usize, const TO: usize>(
    s: S,
    transform: impl Fn([S::Vector; FROM]) -> [S::Vector; TO],
    load: impl Fn(usize, usize) -> S::Vector,
    mut store: impl FnMut(usize, usize, S::Vector),
) {
    // This is left uninitialised, because clearing it would cost as many stores as filling it.
    let mut between = [[std::mem::MaybeUninit::uninit(); FROM]; TO];
    let mut line = [s.constant(0.0); FROM];
    unrolled!(column in FROM, {
        for row in 0..FROM {
            line[row] = load(row, column);
        }
        let transformed = transform(line);
        for row in 0..TO {
            between[row][column].write(transformed[row]);
        }
    });
    unrolled!(row in TO, {
        for column in 0..FROM {
            // SAFETY: the first loop wrote every entry.
            line[column] = unsafe { between[row][column].assume_init() };
        }
        let transformed = transform(line);
        for column in 0..TO {
            store(row, column, transformed[column]);
        }
    });
}
