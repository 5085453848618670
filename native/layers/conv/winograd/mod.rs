//! Convolution with `K` by `K` filters by Winograd's method.
//!
//! The output is cut into *tiles* of 4x4 pixels. A tile's `N` by `N` inputs and each filter are
//! transformed to `N²` *positions*, where convolution is an element-wise product. That takes `N²`
//! multiplications for each pair of channels: 36 instead of 144, or 64 instead of 400. Over all
//! tiles and channels, it is one GEMM for each position.
//!
//! A batch is processed in *chunks* of whole *lines* (rows of tiles). The input gradient is the
//! same convolution with flipped filters or, where a small unpadded image makes that far fewer
//! tiles, the transpose of the forward pass. Transformed filters take four times the memory of the
//! weights, so only inference caches them.
//!
//! With 3x3 filters, the transformed values may be rounded to bfloat16 and stored in pairs. The
//! backward pass does that where the CPU computes in bfloat16, and so does inference on activations
//! of that type. Training's forward pass rounds them to [`integers`] instead.

mod chunks;
mod few;
mod filters;
mod integers;
mod tiles;
mod transforms;
mod weight_gradient;

use std::ops::Range;

use chunks::{at_position, chunks, lines_at_once, reserve_chunk};
use few::Taps;
use filters::{CachedFilters, Direction, Filters};
use integers::{round_tiles, scale_offset};
use tiles::{Epilogue, Grid, Images, Padded, Pairing, Target};
use transforms::OUTPUTS;

use super::geometry::Geometry;
use crate::cpu::{Cpu, SharedSlice, pieces};
use crate::error::Result;
use crate::gemm::{Axis, Output};
use crate::layers::support::epilogue::revert_activation;
use crate::layers::{Backward, Forward, Layer, PerVersion, Scratch, Sizes, Workspace};
use crate::memory::{BFloat16, Buffer};
use crate::simd::{Activation, Element, Isa, MAX_LANES, Real, with_simd};

/// Up to this many transformed weights, each thread reads all of them and works on chunks of its
/// own, so that no tile moves between cores. With more, the threads work on one chunk together and
/// divide the filters.
const SMALL_FILTERS: usize = 1 << 20;
/// The convolution layer for `K` by `K` filters, where `N` is `K + 3`.
pub struct Winograd<T: Real, const K: usize, const N: usize> {
    geometry: Geometry,
    input: Images,
    output: Images,
    zeros: Buffer<T>,
    inference_filters: PerVersion<CachedFilters<T>>,
    /// The untransformed weights, for batches so small that [`few`] computes them.
    inference_taps: PerVersion<Taps<T>>,
}

impl<T: Real, const K: usize, const N: usize> Winograd<T, K, N> {
    /// Whether the method applies to this convolution, and saves clearly more than its transforms
    /// cost.
    pub fn supports(g: &Geometry) -> bool {
        /// What transforming a channel costs at each position, in multiply-adds.
        const TRANSFORM: f64 = 11.0;
        let (w, [inputs, outputs]) = (g.patches.window, [g.patches.window.channels, g.outputs]);
        let tiles = w.output.map(|pixels| pixels.div_ceil(OUTPUTS) as f64);
        let (pairs, channels) = (inputs as f64 * outputs as f64, (inputs + outputs) as f64);
        (w.kernel, w.stride, g.dilation, g.groups) == ([K, K], [1, 1], [1, 1], 1)
            && w.padding.iter().all(|&padding| padding < K)
            && w.output.map(|pixels| pixels + K - 1) == w.padded()
            && inputs.min(outputs) >= MAX_LANES
            && 1.3 * tiles[0] * tiles[1] * (N * N) as f64 * (pairs + TRANSFORM * channels)
                < (w.output_pixels() * K * K) as f64 * pairs
    }

    pub fn new(geometry: Geometry) -> Result<Self> {
        let (window, positions) = (geometry.patches.window, N * N);
        Ok(Self {
            input: Images { size: window.input, channels: window.channels, positions },
            output: Images { size: window.output, channels: geometry.outputs, positions },
            zeros: Buffer::zeroed(window.channels.max(geometry.outputs))?,
            geometry,
            inference_filters: PerVersion::default(),
            inference_taps: PerVersion::default(),
        })
    }

    /// Whether it beats the direct convolution of bfloat16 activations. It does not where matrix
    /// instructions leave the transforms as the larger cost.
    pub fn suits_bfloat16(&self, isa: Isa) -> bool {
        let pairing = Pairing::Channels.if_possible::<N>(isa, self.input.channels);
        pairing == Pairing::Channels && !isa.has_matrix_unit()
    }

    /// Writes the transformed filters that [`convolve_bfloat16`](Self::convolve_bfloat16) reads.
    pub fn round_filters(&self, cpu: &Cpu, weight: &[T], rounded: &mut Buffer<T>) -> Result<()> {
        let channels = [self.input.channels, self.output.channels];
        Filters::new::<K, N>(cpu, (weight, Direction::RoundedForward), channels, rounded).map(drop)
    }

    /// The forward pass on activations in bfloat16. The bias may be empty.
    pub fn convolve_bfloat16(
        &self,
        Workspace { cpu, scratch, .. }: &mut Workspace<T>,
        (rounded, bias): (&[T], &[T]),
        x: &[BFloat16],
        y: &mut [BFloat16],
    ) -> Result<()> {
        let channels = [self.input.channels, self.output.channels];
        let filters = Filters::over::<N>(cpu, (rounded, Direction::RoundedForward), channels);
        let x = self.padded(x, self.input, self.geometry.patches.window.padding);
        let bias = if bias.is_empty() { &self.zeros } else { bias };
        let epilogue = Epilogue::new(bias, self.geometry.activation);
        Self::correlate((cpu, scratch), x, &filters, epilogue, (self.output, y))
    }

    /// A view of these images that reads as zeros outside their borders.
    fn padded<'a, V>(
        &'a self,
        values: &'a [V],
        images: Images,
        padding: [usize; 2],
    ) -> Padded<'a, T, V> {
        Padded { values, images, padding, zeros: &self.zeros }
    }

    /// Transforms the inputs of some tiles.
    fn transform_inputs<V: Element<T>>(
        cpu: &Cpu,
        source: Padded<T, V>,
        tile_range: (Grid, Range<usize>),
        tiles: (&mut [T], Pairing),
    ) {
        with_simd!(cpu.isa, T, |s| source.transform(
            s,
            tile_range,
            tiles,
            #[inline(always)]
            |line| transforms::input::<_, N>(s, line)
        ));
    }

    /// Transforms the output gradients of some tiles.
    fn transform_gradients(
        cpu: &Cpu,
        source: Padded<T>,
        tile_range: (Grid, Range<usize>),
        tiles: (&mut [T], Pairing),
    ) {
        with_simd!(cpu.isa, T, |s| source.transform(
            s,
            tile_range,
            tiles,
            #[inline(always)]
            |line| transforms::output_gradient::<_, N>(s, line)
        ));
    }

    /// Transforms some lines of tiles back to output pixels, and applies the bias and the
    /// activation.
    fn transform_outputs<V: Element<T>>(
        cpu: &Cpu,
        tiles: &[T],
        tile_range: (Grid, Range<usize>),
        epilogue: Epilogue<T>,
        target: Target<V>,
    ) {
        let values = target.values;
        macro_rules! write_with {
            ($transform:ident) => {
                with_simd!(cpu.isa, T, |s| epilogue.write(
                    s,
                    tile_range,
                    tiles,
                    Target { values: &mut *values, ..target },
                    #[inline(always)]
                    |line| transforms::$transform::<_, N>(s, line)
                ))
            };
        }
        match const { N == Pairing::SUITED_SIDE && !V::IS_BFLOAT16 } && !epilogue.scales.is_empty()
        {
            true => write_with!(output_of_unit_filter),
            false => write_with!(output),
        }
        if !matches!(epilogue.activation, Activation::Identity | Activation::Relu) {
            with_simd!(cpu.isa, T, |s| epilogue.activation.apply(s, values));
        }
    }

    /// Divides the lines of tiles into one range for each thread, or leaves them as one range if
    /// the threads work together.
    fn teams(
        cpu: &Cpu,
        lines: usize,
        [from, to]: [Images; 2],
    ) -> impl ExactSizeIterator<Item = Range<usize>> + use<T, K, N> {
        let apart =
            N * N * from.channels * to.channels <= SMALL_FILTERS && lines >= 4 * cpu.threads();
        pieces(0..lines, if apart { lines.div_ceil(cpu.threads()) } else { lines })
    }

    /// Runs a chunk's GEMMs, one for each position.
    fn multiply(
        cpu: &Cpu,
        (before, from): (&[T], Images),
        filters: &Filters<T>,
        (after, to): (&mut [T], Images),
    ) {
        let tiles = before.len() / from.tile_stride();
        let products = SharedSlice::new(after);
        cpu.for_each(pieces(0..N * N, (N * N).div_ceil(cpu.threads())), |positions| {
            for position in positions {
                let rows = Axis::Strided { len: tiles, stride: to.tile_stride() };
                // SAFETY: positions do not overlap, and each has one thread.
                let output =
                    unsafe { Output::within(products, position * to.channels, rows, to.channels) };
                filters
                    .product(cpu.isa, at_position(before, from, position), position)
                    .compute_before(output, filters.after(position));
            }
        });
        if filters.are_integers() {
            let tiles = before.chunks(from.tile_stride()).zip(after.chunks_mut(to.tile_stride()));
            tiles.for_each(|(tile, sums)| sums[scale_offset(to)] = tile[scale_offset(from)]);
        }
    }

    /// Convolves a batch with transformed filters. It serves the forward pass and, with flipped
    /// filters, the input gradient.
    fn correlate<V: Element<T>>(
        (cpu, scratch): (&Cpu, &mut [Scratch<T>]),
        source: Padded<T, V>,
        filters: &Filters<T>,
        epilogue: Epilogue<T>,
        (to, mut output): (Images, &mut [V]),
    ) -> Result<()> {
        let (from, grid) = (filters.pairing.stored(source.images), Grid::over(to));
        let epilogue = Epilogue { scales: filters.scales, ..epilogue };
        let teams = Self::teams(cpu, output.len() / to.len() * grid.down, [from, to]);
        let teams = teams.map(|lines| (grid.take(&mut output, &lines), lines));
        cpu.try_for_each(teams.zip(scratch), |((mut output, lines), scratch)| {
            for lines in chunks(grid, lines, [from, to], filters.pairing) {
                let [before, after] = reserve_chunk(
                    scratch,
                    (grid, filters.pairing),
                    lines.len() * grid.across,
                    [from, to],
                )?;

                let share = lines_at_once(grid, from);
                let parts = before.chunks_mut(share * grid.across * from.tile_stride());
                cpu.for_each(pieces(lines.clone(), share).zip(parts), |(lines, tiles)| {
                    Self::transform_inputs(
                        cpu,
                        source,
                        (grid, grid.tiles(lines)),
                        (tiles, filters.pairing),
                    );
                    if filters.are_integers() {
                        with_simd!(cpu.isa, T, |s| round_tiles(s, tiles, from));
                    }
                });

                Self::multiply(cpu, (before, from), filters, (after, to));

                let share = lines_at_once(grid, to);
                let parts =
                    pieces(lines, share).map(|lines| (grid.take(&mut output, &lines), lines));
                let parts = parts.zip(after.chunks(share * grid.across * to.tile_stride()));
                cpu.for_each(parts, |((output, lines), tiles)| {
                    let first = grid.start(lines.start);
                    let target = Target { values: output, first, images: to, padding: [0, 0] };
                    Self::transform_outputs(cpu, tiles, (grid, lines), epilogue, target);
                });
            }
            Ok(())
        })
    }

    /// Computes the input gradient as the transpose of the forward pass. The tiles' input patches
    /// overlap, so they are added up.
    fn input_gradient_by_transpose(
        &self,
        workspace: &mut Workspace<T>,
        pass: &mut Backward<T>,
    ) -> Result<()> {
        let (Workspace { cpu, scratch, shared, .. }, from, to) =
            (workspace, self.output, self.input);
        let Some(dx) = &mut pass.input_gradients[0] else { return Ok(()) };
        let weight = (pass.weights.values, Direction::Transposed);
        let filters = Filters::new::<K, N>(cpu, weight, [from.channels, to.channels], shared)?;
        let (dy, grid) = (self.padded(pass.output_gradient, from, [0, 0]), Grid::over(from));
        let (pairing, from) = (filters.pairing, filters.pairing.stored(from));
        let epilogue = Epilogue { adds: true, ..Epilogue::new(&self.zeros, Activation::Identity) };
        let (padding, adds) = (self.geometry.patches.window.padding, pass.adds);
        // Each thread takes whole images, so that no two add to one pixel.
        let share = pass.rows.div_ceil(cpu.threads());
        let teams = pieces(0..pass.rows, share).zip(dx.chunks_mut(share * to.len()));
        cpu.try_for_each(teams.zip(scratch), |((images, dx), scratch)| {
            if !adds {
                dx.fill(T::ZERO);
            }
            for lines in
                chunks(grid, images.start * grid.down..images.end * grid.down, [from, to], pairing)
            {
                let [before, after] = reserve_chunk(
                    scratch,
                    (grid, filters.pairing),
                    lines.len() * grid.across,
                    [from, to],
                )?;
                Self::transform_gradients(
                    cpu,
                    dy,
                    (grid, grid.tiles(lines.clone())),
                    (before, pairing),
                );
                Self::multiply(cpu, (before, from), &filters, (after, to));
                let target =
                    Target { values: dx, first: images.start * to.len(), images: to, padding };
                with_simd!(cpu.isa, T, |s| epilogue.write(
                    s,
                    (grid, lines),
                    after,
                    target,
                    #[inline(always)]
                    |line| transforms::input_gradient::<_, N>(s, line)
                ));
            }
            Ok(())
        })
    }
}

impl<T: Real, const K: usize, const N: usize> Layer<T> for Winograd<T, K, N> {
    fn sizes(&self) -> Sizes {
        self.geometry.sizes()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let g = &self.geometry;
        let (weight, bias) = pass.weights.values.split_at(g.weight_count());
        let bias = if g.bias { bias } else { &self.zeros };
        let (Workspace { cpu, scratch, shared, .. }, weight) =
            (workspace, (weight, Direction::Forward));
        let channels = [self.input.channels, self.output.channels];
        let (values, padding) = (pass.inputs[0].dense()?, g.patches.window.padding);
        let x = Padded { values, images: self.input, padding, zeros: &self.zeros };
        let epilogue = Epilogue::new(bias, g.activation);
        let (from, to, grid) = (self.input, self.output, Grid::over(self.output));
        let lines = 0..pass.rows * grid.down;
        let (tiles, most_tiles) = (grid.tiles(lines.clone()), few::most_tiles::<T>(cpu.isa));
        if !pass.training
            && K == few::K
            && tiles.len() <= most_tiles
            && N * N * from.channels * to.channels > SMALL_FILTERS
        {
            let taps = self
                .inference_taps
                .shared(pass.weights, |cached| cached.fill(cpu.isa, weight.0, from.channels))?;
            let buffer = shared.reserve(most_tiles * (from.tile_stride() + to.tile_stride()))?;
            let (before, after) = buffer.split_at_mut(tiles.len() * from.tile_stride());
            let after = &mut after[..tiles.len() * to.tile_stride()];
            Self::transform_inputs(cpu, x, (grid, tiles), (before, Pairing::None));
            taps.multiply(cpu, (before, from), (after, to));
            let target = Target { values: pass.output, first: 0, images: to, padding: [0, 0] };
            Self::transform_outputs(cpu, after, (grid, lines), epilogue, target);
            return Ok(());
        }
        let filters = if pass.training {
            let pairing = Pairing::Channels.if_possible::<N>(cpu.isa, from.channels);
            let direction = match pairing != Pairing::None && cpu.isa.pairs_integers() {
                true => Direction::IntegerForward,
                false => Direction::Forward,
            };
            Filters::new::<K, N>(cpu, (weight.0, direction), channels, shared)?
        } else {
            let fill = |CachedFilters(cached): &mut CachedFilters<T>| {
                Filters::new::<K, N>(cpu, weight, channels, cached).map(drop)
            };
            let CachedFilters(values) = self.inference_filters.shared(pass.weights, fill)?;
            Filters::over::<N>(cpu, (values, Direction::Forward), channels)
        };
        Self::correlate((cpu, scratch), x, &filters, epilogue, (self.output, pass.output))
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, mut pass: Backward<T>) -> Result<()> {
        let g = &self.geometry;
        revert_activation(&workspace.cpu, g.activation, pass.output, pass.output_gradient)?;
        if !g.frozen {
            self.add_weight_gradient(workspace, &mut pass)?;
        }
        let [input_tiles, output_tiles] =
            [self.input, self.output].map(Grid::over).map(|grid| grid.down * grid.across);
        if 4 * output_tiles < 3 * input_tiles {
            return self.input_gradient_by_transpose(workspace, &mut pass);
        }
        let Some(dx) = &mut pass.input_gradients[0] else { return Ok(()) };
        let padding = g.patches.window.padding.map(|padding| K - 1 - padding);
        let dy = self.padded(pass.output_gradient, self.output, padding);
        let epilogue =
            Epilogue { adds: pass.adds, ..Epilogue::new(&self.zeros, Activation::Identity) };
        let (Workspace { cpu, scratch, shared, .. }, channels) =
            (workspace, [self.output.channels, self.input.channels]);
        let filters = Filters::new::<K, N>(
            cpu,
            (pass.weights.values, Direction::Reversed),
            channels,
            shared,
        )?;
        Self::correlate((cpu, scratch), dy, &filters, epilogue, (self.input, dx))
    }
}
