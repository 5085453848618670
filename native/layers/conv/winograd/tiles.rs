//! Cuts images into tiles and applies Winograd's transforms to them, in both directions. A *tile*
//! is 4x4 output pixels, and its *patch* is the `N` by `N` input pixels that they read. A
//! transformed tile has `N` by `N` *positions*, each with all channels. See [`super`] for the
//! method.

use std::ops::Range;

use super::integers::scale_offset;
use super::transforms::{OUTPUTS, paired_squares, square};
use crate::cpu::prefetch;
use crate::gemm::Right;
use crate::simd::{Activation, Element, Isa, MAX_LANES, Real, Simd};

/// The shape of channels-last images, which have at least a vector of channels.
#[derive(Clone, Copy)]
pub struct Images {
    pub size: [usize; 2],
    pub channels: usize,
    /// The positions in a transformed tile.
    pub positions: usize,
}

impl Images {
    /// The values in one image.
    pub fn len(self) -> usize {
        self.size[0] * self.size[1] * self.channels
    }

    /// The elements from one transformed tile to the next. The extra cache line keeps tiles from
    /// mapping to the same cache sets.
    pub fn tile_stride(self) -> usize {
        self.positions * self.channels + MAX_LANES
    }

    /// Where the pixel at these padded coordinates starts, unless it is padding.
    #[inline(always)]
    fn pixel(self, image: usize, at: [usize; 2], padding: [usize; 2]) -> Option<usize> {
        let (y, x) = (at[0].wrapping_sub(padding[0]), at[1].wrapping_sub(padding[1]));
        (y < self.size[0] && x < self.size[1])
            .then(|| ((image * self.size[0] + y) * self.size[1] + x) * self.channels)
    }

    /// The offset from which a tile prefetches the next line of tiles. Each tile prefetches as many
    /// pixels as it has outputs. Its own patch has `SIDE` rows.
    #[inline(always)]
    fn ahead<const SIDE: usize>(self, (image, [y, x]): Corner, padding: [usize; 2]) -> usize {
        let row = (image * self.size[0] + y + SIDE).saturating_sub(padding[0]);
        (row * self.size[1] + x * OUTPUTS) * self.channels
    }

    /// The offset of each vector of a pixel's channels, and how many of its lanes overlap the
    /// vector before. The last one overlaps so that all are whole.
    #[inline(always)]
    fn vectors<S: Simd>(self, s: S) -> impl Iterator<Item = (usize, usize)> {
        let last = self.channels.checked_sub(S::LANES).expect("a vector of channels");
        s.offsets(self.channels).map(move |at| (at.min(last), at.saturating_sub(last)))
    }
}

/// A tile's image, and its first output pixel there.
type Corner = (usize, [usize; 2]);

/// Prefetches a part of the range that starts at `start`, chosen by the channel `at` and the pixel,
/// so that a tile covers all of it. The hardware's prefetcher cannot follow the order in which
/// patches are read.
#[inline(always)]
fn prefetch_part<S: Simd, V>(_: S, start: *const V, at: usize, [row, column]: [usize; 2]) {
    let pixel = row * OUTPUTS + column;
    if row < OUTPUTS && column < OUTPUTS && (pixel * S::LANES * size_of::<V>()).is_multiple_of(64) {
        prefetch(start.wrapping_add(at * OUTPUTS * OUTPUTS + pixel * S::LANES));
    }
}

/// In bfloat16, which two transformed values are packed into one element. The GEMM must sum over
/// that dimension.
#[derive(Clone, Copy, PartialEq)]
pub enum Pairing {
    None,
    /// A channel of the first half, and its counterpart in the second.
    Channels,
    /// A tile and the next.
    Tiles,
}

impl Pairing {
    /// The only `N` that is paired, which is that of 3x3 filters. Their transforms magnify rounding
    /// errors 5 times, whereas those of 5x5 filters do so 19 times.
    pub const SUITED_SIDE: usize = 6;

    /// This pairing if it works for tiles of `N` by `N` with this many channels, and otherwise
    /// `None`.
    pub fn if_possible<const N: usize>(self, isa: Isa, channels: usize) -> Self {
        let halves = channels.is_multiple_of(2) && channels >= 2 * MAX_LANES;
        let fits = N == Self::SUITED_SIDE && (self != Self::Channels || halves);
        if isa.pairs() && fits { self } else { Self::None }
    }

    /// The elements that this many channels take.
    pub fn stored_channels(self, channels: usize) -> usize {
        if self == Self::Channels { channels / 2 } else { channels }
    }

    /// The shape of these images as their transformed tiles are stored.
    pub fn stored(self, images: Images) -> Images {
        Images { channels: self.stored_channels(images.channels), ..images }
    }

    /// The tiles that are stored as one.
    pub fn tiles(self) -> usize {
        1 + usize::from(self == Self::Tiles)
    }

    /// `right` as GEMM must read it if its elements are pairs.
    pub fn operand<T>(self, isa: Isa, right: Right<T>) -> Right<T> {
        if self == Self::None { right } else { right.of_pairs(isa) }
    }
}

/// The tiles that cover a batch of outputs. A *line* is one row of tiles, and lines are numbered
/// through all images.
#[derive(Clone, Copy)]
pub struct Grid {
    pub down: usize,
    pub across: usize,
    output: Images,
}

impl Grid {
    /// The tiles that cover images of this shape.
    pub fn over(output: Images) -> Self {
        let [down, across] = output.size.map(|pixels| pixels.div_ceil(OUTPUTS));
        Self { down, across, output }
    }

    /// Where a line's outputs start.
    pub fn start(self, line: usize) -> usize {
        let Images { size, channels, .. } = self.output;
        (line / self.down * size[0] + line % self.down * OUTPUTS) * size[1] * channels
    }

    /// Cuts these lines' outputs from the front of `output`.
    pub fn take<'a, T>(self, output: &mut &'a mut [T], lines: &Range<usize>) -> &'a mut [T] {
        let front = output.split_off_mut(..self.start(lines.end) - self.start(lines.start));
        front.expect("the lines cover the output")
    }

    pub fn tiles(self, lines: Range<usize>) -> Range<usize> {
        lines.start * self.across..lines.end * self.across
    }

    /// Where each of these tiles lies.
    #[inline(always)]
    fn corners(self, tiles: Range<usize>) -> impl Iterator<Item = Corner> {
        tiles.map(move |tile| {
            let line = tile / self.across;
            (line / self.down, [line % self.down * OUTPUTS, tile % self.across * OUTPUTS])
        })
    }
}

/// A batch of images that reads as zeros outside its borders.
#[derive(Clone, Copy)]
pub struct Padded<'a, T, V = T> {
    pub values: &'a [V],
    pub images: Images,
    pub padding: [usize; 2],
    /// At least one pixel of zeros, whose bits are zeros of the narrower `V` too.
    pub zeros: &'a [T],
}

/// A tile's inputs.
struct Patch<V, const SIDE: usize> {
    /// Where each pixel starts.
    pixels: [[*const V; SIDE]; SIDE],
    /// Where the part of the next line of tiles starts that this tile prefetches.
    ahead: *const V,
}

impl<V, const SIDE: usize> Patch<V, SIDE> {
    /// # Safety
    /// A vector of channels must lie at `at`.
    #[inline(always)]
    unsafe fn load<S: Simd>(&self, s: S, at: usize, place: [usize; 2]) -> S::Vector
    where
        V: Element<S::Elem>,
    {
        prefetch_part(s, self.ahead, at, place);
        // SAFETY: each pixel holds all the channels.
        unsafe { V::load(s, self.pixels[place[0]][place[1]].add(at)) }
    }
}

impl<T: Real, V: Element<T>> Padded<'_, T, V> {
    /// The input pixels of the tile at `corner`, or all zeros if there is none.
    #[inline(always)]
    fn patch<const SIDE: usize>(self, corner: Option<Corner>) -> Patch<V, SIDE> {
        let channels = self.images.channels;
        let zeros = self.zeros[..channels].as_ptr().cast::<V>();
        let mut pixels = [[zeros; SIDE]; SIDE];
        let Some((image, [y, x])) = corner else { return Patch { pixels, ahead: zeros } };
        assert!((image + 1) * self.images.len() <= self.values.len());
        for (row, line) in pixels.iter_mut().enumerate() {
            for (column, pixel) in line.iter_mut().enumerate() {
                if let Some(start) = self.images.pixel(image, [y + row, x + column], self.padding) {
                    *pixel = self.values.as_ptr().wrapping_add(start);
                }
            }
        }
        let ahead = self.images.ahead::<SIDE>((image, [y, x]), self.padding);
        Patch { pixels, ahead: self.values.as_ptr().wrapping_add(ahead) }
    }

    /// Writes the transformed tiles of `tile_range` to `tiles`. `transform` works along one axis.
    #[inline(always)]
    pub fn transform<S: Simd<Elem = T>, const FROM: usize, const N: usize>(
        self,
        s: S,
        (grid, tile_range): (Grid, Range<usize>),
        (tiles, pairing): (&mut [T], Pairing),
        transform: impl Fn([S::Vector; FROM]) -> [S::Vector; N] + Copy,
    ) {
        let (stored, mut corners) = (pairing.stored(self.images), grid.corners(tile_range));
        assert_eq!(stored.positions, N * N);
        for tile in tiles.chunks_exact_mut(stored.tile_stride()) {
            let (low, tile) = (self.patch::<FROM>(corners.next()), tile.as_mut_ptr());
            let place = |row: usize, column: usize| (N * row + column) * stored.channels;
            if const { S::PAIRS && N == Pairing::SUITED_SIDE } && pairing != Pairing::None {
                let (high, further) = match pairing {
                    Pairing::Tiles => (&self.patch(corners.next()), 0),
                    _ => (&low, stored.channels),
                };
                for (at, _) in stored.vectors(s) {
                    // SAFETY: each pixel holds all the channels, and each position the stored ones.
                    unsafe {
                        paired_squares(
                            s,
                            transform,
                            #[inline(always)]
                            |half, row, column| {
                                [&low, high][half].load(s, at + half * further, [row, column])
                            },
                            #[inline(always)]
                            |row, column, [low, high]| {
                                s.store(tile.add(place(row, column) + at), s.pair_across(low, high))
                            },
                        );
                    }
                }
                continue;
            }
            if const { V::IS_BFLOAT16 } {
                unreachable!("activations in bfloat16 are always paired");
            }
            for (at, _) in stored.vectors(s) {
                // SAFETY: as above.
                unsafe {
                    square(
                        s,
                        transform,
                        #[inline(always)]
                        |row, column| low.load(s, at, [row, column]),
                        #[inline(always)]
                        |row, column, vector| s.store(tile.add(place(row, column) + at), vector),
                    );
                }
            }
        }
    }
}

/// Part of a batch of images that is being written. Values that fall on the padding are dropped.
pub struct Target<'a, T> {
    pub values: &'a mut [T],
    /// Where `values` start in the batch.
    pub first: usize,
    pub images: Images,
    pub padding: [usize; 2],
}

/// What is done to the outputs of the inverse transform before they are stored.
#[derive(Clone, Copy)]
pub struct Epilogue<'a, T> {
    /// One value a channel.
    pub bias: &'a [T],
    /// Whether to add the values that are already in the output, instead of the bias.
    pub adds: bool,
    pub activation: Activation,
    /// For products of [integers](super::integers), each channel's scale. Otherwise it is empty.
    pub scales: &'a [T],
}

impl<'a, T: Real> Epilogue<'a, T> {
    /// One that adds a bias, and applies an activation.
    pub fn new(bias: &'a [T], activation: Activation) -> Self {
        Self { bias, adds: false, activation, scales: &[] }
    }

    /// Transforms some lines of tiles back to pixels, and stores them. Of the activations it
    /// applies only ReLU, and leaves any other to the caller.
    #[inline(always)]
    pub fn write<S: Simd<Elem = T>, V: Element<T>, const N: usize, const TO: usize>(
        self,
        s: S,
        (grid, lines): (Grid, Range<usize>),
        tiles: &[T],
        Target { values: output, first, images, padding }: Target<V>,
        transform: impl Fn([S::Vector; N]) -> [S::Vector; TO] + Copy,
    ) {
        let (channels, zero) = (images.channels, s.constant(0.0));
        let lanes = s.read(&std::array::from_fn::<T, MAX_LANES, _>(|lane| T::of(lane as f64)), 0);
        // `max` returns its second operand for a NaN, so without ReLU this floor changes no sum.
        let is_relu = self.activation == Activation::Relu;
        let floor = s.constant(if is_relu { 0.0 } else { f64::NEG_INFINITY });
        assert_eq!(images.positions, N * N);
        for ((image, [y, x]), tile) in
            grid.corners(grid.tiles(lines)).zip(tiles.chunks_exact(images.tile_stride()))
        {
            let mut starts = [[None; TO]; TO];
            for (row, line) in starts.iter_mut().enumerate() {
                for (column, start) in line.iter_mut().enumerate() {
                    *start =
                        images.pixel(image, [y + row, x + column], padding).map(|at| at - first);
                    assert!(start.is_none_or(|start| start + channels <= output.len()));
                }
            }
            let tile_scale = s.splat(tile[scale_offset(images)]);
            let (tile, output) = (tile.as_ptr(), output.as_mut_ptr());
            let ahead = images.ahead::<TO>((image, [y, x]), padding);
            let ahead = output.wrapping_add(ahead).wrapping_sub(first).cast_const();
            for (at, covered) in images.vectors(s) {
                let (bias, covered) = (s.read(self.bias, at), s.count(covered));
                let scale = match self.scales {
                    [] => s.constant(1.0),
                    scales => s.mul(s.read(scales, at), tile_scale),
                };
                // SAFETY: each pixel, and each of the tile's positions, holds all the channels.
                unsafe {
                    square(
                        s,
                        transform,
                        #[inline(always)]
                        |row, column| {
                            prefetch_part(s, ahead, at, [row, column]);
                            s.load(tile.add((N * row + column) * channels + at))
                        },
                        #[inline(always)]
                        |row, column, sum| {
                            let Some(start) = starts[row][column] else { return };
                            let target = output.add(start + at);
                            let total = match const { !V::IS_BFLOAT16 } && self.adds {
                                true => {
                                    let term = s.if_greater(covered, lanes, zero, sum);
                                    s.add(V::load(s, target), term)
                                }
                                false => s.max(floor, s.mul_add(sum, scale, bias)),
                            };
                            V::store(s, target, total);
                        },
                    );
                }
            }
        }
    }
}
