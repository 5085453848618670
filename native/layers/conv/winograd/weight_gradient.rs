//! The weight gradient of Winograd's convolution. Inputs and output gradients are transformed, one
//! GEMM for each *position* of a tile sums their products over all tiles, and those sums are
//! transformed back. See [`super`] for the method and its words.

use std::ops::Range;

use super::chunks::{at_position, chunks, full_chunk, lines_at_once, reserve_chunk};
use super::filters::{self, position_stride};
use super::tiles::{Grid, Pairing};
use super::{SMALL_FILTERS, Winograd};
use crate::cpu::{Cpu, Parts, add_into, pieces};
use crate::error::{Result, element_count};
use crate::gemm::{Axis, Output, Packed, Product, Start};
use crate::layers::support::epilogue::add_all_rows;
use crate::layers::{Backward, Scratch, Workspace};
use crate::simd::Real;

/// The tiles that make one more partial weight gradient worth adding.
const GRADIENT_PART_TILES: usize = 768;
/// The partial gradients are added one after another, so their number is limited.
const MAX_GRADIENT_PARTS: usize = 32;

impl<T: Real, const K: usize, const N: usize> Winograd<T, K, N> {
    /// Divides the lines of tiles into the parts that each get a partial weight gradient.
    fn weight_gradient_parts(&self, rows: usize) -> Parts {
        let grid = Grid::over(self.output);
        let lines = rows * grid.down;
        let worthwhile = (lines * grid.across / GRADIENT_PART_TILES).clamp(2, MAX_GRADIENT_PARTS);
        let affordable = 2 * SMALL_FILTERS / (N * N * self.input.channels * self.output.channels);
        // With fewer than four lines, a part would not pay for writing its sums.
        Parts::at_most(worthwhile.min(affordable).min(lines / 4), lines)
    }

    /// Adds the gradients of the weights and of the biases.
    pub(super) fn add_weight_gradient(
        &self,
        workspace: &mut Workspace<T>,
        pass: &mut Backward<T>,
    ) -> Result<()> {
        let Workspace { cpu, scratch, shared, packs, column_sums, .. } = workspace;
        let part_len = N * N * position_stride(self.output.channels, self.input.channels);
        let parts = self.weight_gradient_parts(pass.rows);
        let sums = shared.reserve(element_count(&[parts.count(), part_len])?)?;
        let teams = team_count(cpu.threads(), parts);
        let share = parts.count() / teams;
        let shares = pieces(0..parts.count(), share).zip(sums.chunks_mut(share * part_len));
        let packs = packs.first(cpu.threads())?.chunks_mut(cpu.threads() / teams);
        let buffers = scratch.iter_mut().zip(packs);
        cpu.try_for_each(shares.zip(buffers), |((team_parts, sums), (scratch, packs))| {
            let team = cpu.team(teams);
            for (part, sums) in team_parts.zip(sums.chunks_mut(part_len)) {
                self.sum_weight_gradient(&team, pass, parts.items(part), sums, scratch, packs)?;
            }
            Ok(())
        })?;
        let (total, others) = sums.split_at_mut(part_len);
        others.chunks(part_len).for_each(|other| add_into(cpu, other, total));
        let (weight, bias) = pass.weight_gradient.split_at_mut(self.geometry.weight_count());
        filters::add_gradient::<T, K, N>(cpu, total, weight);
        add_all_rows(cpu, column_sums, pass.output_gradient, bias)
    }

    /// Sets `sums` to the weight gradient of these lines of tiles, still transformed: a matrix for
    /// each position.
    fn sum_weight_gradient(
        &self,
        cpu: &Cpu,
        pass: &Backward<T>,
        lines: Range<usize>,
        sums: &mut [T],
        scratch: &mut Scratch<T>,
        packs: &mut [Packed<T>],
    ) -> Result<()> {
        let (input, output, grid) = (self.input, self.output, Grid::over(self.output));
        let x = self.padded(pass.inputs[0].dense()?, input, self.geometry.patches.window.padding);
        let dy = self.padded(pass.output_gradient, output, [0, 0]);
        let stride = sums.len() / (N * N);
        let pairing = Pairing::Tiles.if_possible::<N>(cpu.isa, input.channels);
        let most = full_chunk((grid, pairing), [input, output]);
        packs
            .iter_mut()
            .try_for_each(|packed| packed.reserve(cpu.isa.exact(), most, input.channels))?;
        for (index, lines) in chunks(grid, lines, [input, output], pairing).enumerate() {
            let tile_range = grid.tiles(lines);
            let [before, after] = reserve_chunk(
                scratch,
                (grid, pairing),
                tile_range.len().div_ceil(pairing.tiles()),
                [input, output],
            )?;
            let share = lines_at_once(grid, input) * grid.across;
            let gradients = after.chunks_mut(share * output.tile_stride());
            let tiles = before.chunks_mut(share * input.tile_stride()).zip(gradients);
            cpu.for_each(
                pieces(tile_range, share * pairing.tiles()).zip(tiles),
                |(tile_range, (inputs, gradients))| {
                    Self::transform_inputs(cpu, x, (grid, tile_range.clone()), (inputs, pairing));
                    Self::transform_gradients(cpu, dy, (grid, tile_range), (gradients, pairing));
                },
            );
            let start = if index == 0 { Start::Zero } else { Start::Output };
            let positions = sums.chunks_mut(stride).enumerate();
            cpu.try_for_each_with(packs, positions, |packed, (position, sums)| {
                packed.pack(cpu.isa.exact(), at_position(before, input, position))?;
                let rows = Axis::Strided { len: output.channels, stride: input.channels };
                let gradients = at_position(after, output, position).transposed();
                Product::new(gradients, pairing.operand(cpu.isa, packed.right()), start)
                    .compute(Output::new(sums, rows, input.channels));
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// The number of teams of threads for the weight gradient. It is the largest that divides the parts
/// evenly and leaves at most a quarter of the threads idle. Smaller teams are better, because fewer
/// tiles move between cores.
fn team_count(threads: usize, parts: Parts) -> usize {
    let supports =
        |&teams: &usize| parts.count().is_multiple_of(teams) && threads % teams <= threads / 4;
    (1..=threads.min(parts.count())).rfind(supports).expect("one team always suits")
}
