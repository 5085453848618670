//! Cuts a batch into the *chunks* that Winograd's convolution transforms and multiplies at a time.
//!
//! A *tile* is 4x4 output pixels, a *line* is one row of tiles, and a chunk is a range of lines. A
//! transformed tile has all channels at each of its *positions*. See [`super`] for the method.

use std::ops::Range;

use super::tiles::{Grid, Images, Pairing};
use crate::cpu::{even_piece, pieces};
use crate::error::{Result, element_count};
use crate::gemm::{Axis, Matrix};
use crate::layers::Scratch;
use crate::simd::Real;

/// A chunk is sized to stay in L2 if that leaves it at least `FEWEST_CACHED_TILES` tiles. Otherwise
/// it has `CHUNK_TILES`, which pays for reading the filters from memory.
const CHUNK_TILES: usize = 96;
const FEWEST_CACHED_TILES: usize = 24;
/// Half of a large L2. It decides the order of the weight gradient's sums, so it is a constant and
/// not taken from this CPU's cache size.
const CACHED_ELEMENTS: usize = 5 << 15;
/// Roughly the elements that a thread transforms at a time.
const PART_ELEMENTS: usize = 1 << 15;

/// Cuts lines of tiles into chunks.
pub fn chunks(
    grid: Grid,
    lines: Range<usize>,
    [from, to]: [Images; 2],
    pairing: Pairing,
) -> impl Iterator<Item = Range<usize>> {
    let size = even_piece(lines.len(), chunk_lines(grid, [from, to], pairing));
    pieces(lines, size)
}

/// The most lines of a chunk.
fn chunk_lines(grid: Grid, [from, to]: [Images; 2], pairing: Pairing) -> usize {
    let cached = CACHED_ELEMENTS / (from.tile_stride() + to.tile_stride());
    let tiles = if cached >= FEWEST_CACHED_TILES { cached } else { CHUNK_TILES };
    (tiles * pairing.tiles()).div_ceil(grid.across)
}

/// The number of stored tiles in a full chunk. Buffers reserve that many, because a smaller batch
/// may be cut into larger chunks.
pub fn full_chunk((grid, pairing): (Grid, Pairing), sides: [Images; 2]) -> usize {
    (chunk_lines(grid, sides, pairing) * grid.across).div_ceil(pairing.tiles())
}

/// The buffers for a chunk's transformed tiles, before and after its GEMMs.
pub fn reserve_chunk<T: Real>(
    scratch: &mut Scratch<T>,
    (grid, pairing): (Grid, Pairing),
    tiles: usize,
    sides: [Images; 2],
) -> Result<[&mut [T]; 2]> {
    let most = full_chunk((grid, pairing), sides);
    let [before, after] = sides.map(|images| element_count(&[most, images.tile_stride()]));
    let (before, after) = (scratch.values.reserve(before?)?, scratch.spare.reserve(after?)?);
    Ok([
        &mut before[..tiles * sides[0].tile_stride()],
        &mut after[..tiles * sides[1].tile_stride()],
    ])
}

/// The number of lines of tiles that a thread transforms at a time.
pub fn lines_at_once(grid: Grid, images: Images) -> usize {
    PART_ELEMENTS.div_ceil(grid.across * images.tile_stride())
}

/// One position of a chunk, as tiles by channels.
pub fn at_position<T>(tiles: &[T], images: Images, position: usize) -> Matrix<'_, T> {
    let (stride, channels) = (images.tile_stride(), images.channels);
    let rows = Axis::Strided { len: tiles.len() / stride, stride };
    Matrix::new(&tiles[position * channels..], rows, Axis::Strided { len: channels, stride: 1 })
}
