//! Embeddings and embedding bags against a naive reference and finite differences.

use fastrand::Rng;
use firesteel::layers::Input;
use firesteel::simd::{Isa, Real};
use firesteel::table::TableShape;

use crate::harness::tables::{TableRig, small};
use crate::harness::{assert_close, everywhere, random, whole, zip_with};

everywhere!(lookups_match_the_reference, bag_gradients_match_finite_differences,);

/// "each" stands for the plain embedding, and the others are flags of a bag.
const MODES: [&str; 4] = ["each", "sum", "mean", "max"];
const LENGTH: usize = 3;

fn kind_of(mode: &str) -> &'static str {
    if mode == "each" { "embedding" } else { "embeddingBag" }
}

fn options_of(mode: &str) -> Vec<(&str, f64)> {
    match mode {
        "each" => vec![("length", LENGTH as f64)],
        "sum" => vec![],
        flag => vec![(flag, 1.0)],
    }
}

/// Bags have from no ids to five.
fn draw_rows(rng: &mut Rng, mode: &str, rows: usize, ids: &[i32]) -> Vec<Vec<i32>> {
    let length = |row: usize| if mode == "each" { LENGTH } else { row % 6 };
    (0..rows).map(|row| (0..length(row)).map(|_| ids[rng.usize(..ids.len())]).collect()).collect()
}

struct Reference<'a> {
    mode: &'a str,
    held: &'a [i32],
    values: &'a [f64],
    padding: Option<i32>,
}

impl Reference<'_> {
    /// The output. It adds the gradient of the held rows to `sums`.
    fn run(&self, rows: &[Vec<i32>], dy: &[f64], sums: &mut [f64]) -> Vec<f64> {
        let width = self.values.len() / self.held.len();
        let start = |id: &i32| width * self.held.iter().position(|held| held == id).unwrap();
        let mut output = vec![];
        if self.mode == "each" {
            for id in rows.iter().flatten() {
                for (sum, &value) in sums.iter_mut().zip(self.values).skip(start(id)).take(width) {
                    *sum += if Some(*id) == self.padding { 0.0 } else { dy[output.len()] };
                    output.push(value);
                }
            }
            return output;
        }
        for bag in rows {
            for column in 0..width {
                let members = bag.iter().filter(|&&id| Some(id) != self.padding);
                let mut places: Vec<usize> = members.map(|id| start(id) + column).collect();
                if self.mode == "max" {
                    // The sort is stable, so the first of equal values wins.
                    places.sort_by(|&a, &b| self.values[b].total_cmp(&self.values[a]));
                    places.truncate(1);
                }
                let scale = if self.mode == "mean" { 1.0 / places.len() as f64 } else { 1.0 };
                places.iter().for_each(|&at| sums[at] += scale * dy[output.len()]);
                output.push(places.iter().map(|&at| scale * self.values[at]).sum());
            }
        }
        output
    }
}

fn lookups_match_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    // A float cannot tell the first two of these apart.
    let subset = [(1 << 24) + 1, 1 << 24, 7, i32::MAX - 1, 0];
    for case in 0..32 {
        let (mode, holds_all, pads) = (MODES[case % 4], case / 4 % 2 == 0, case / 8 % 2 == 0);
        let held = if holds_all { [0, 1, 2, 3, 4] } else { subset };
        let count = if holds_all { held.len() } else { i32::MAX as usize };
        let (width, padding) = (rng.usize(1..40), pads.then_some(held[1]));
        let mut options = options_of(mode);
        options.extend(padding.map(|id| ("paddingIndex", f64::from(id))));
        let mut rig =
            TableRig::<T>::new(isa, 2, kind_of(mode), TableShape { count, width }, &options);
        // Whole numbers, so that maxima tie.
        let values = whole(rng, held.len() * width);
        if holds_all {
            rig.hold_all(&values)
        } else {
            rig.hold(&held, &values)
        }

        let reference = Reference { mode, held: &held, values: &values, padding };
        let mut sums = vec![0.0; values.len()];
        // The gradient accumulates, and outgrows its first room. The last row is never read.
        for rows in [1, 2, 20] {
            let rows = draw_rows(rng, mode, rows, &held[..4]);
            let dy = random(rng, rows.len() * rig.layer.sizes().output);
            let expected = reference.run(&rows, &dy, &mut sums);
            let what = format!("{mode}, case {case}");
            assert_close::<T>(&rig.forward(&rows).unwrap(), &expected, 4.0, &what);
            rig.backward(&rows, &dy);
            assert_close::<T>(&rig.gradient(), &sums, 16.0, &what);
        }
    }
}

fn bag_gradients_match_finite_differences<T: Real>(isa: Isa, rng: &mut Rng) {
    const STEP: f64 = 0.25;
    for mode in MODES {
        let (shape, options) = (TableShape { count: 4, width: 3 }, options_of(mode));
        let mut rig = TableRig::<T>::new(isa, 1, kind_of(mode), shape, &options);
        // A whole number apart, so that a step changes no maximum's place.
        let mut values: Vec<f64> = (0..12).map(f64::from).collect();
        rng.shuffle(&mut values);
        let rows = draw_rows(rng, mode, 6, &[0, 1, 2, 3]);
        let dy = random(rng, rows.len() * rig.layer.sizes().output);
        rig.hold_all(&values);
        rig.backward(&rows, &dy);
        let gradient = rig.gradient();
        let mut objective = |at: usize, step: f64| -> f64 {
            rig.hold_all(&values);
            rig.values[at] += T::of(step);
            zip_with(&rig.forward(&rows).unwrap(), &dy, |y, dy| y * dy).iter().sum()
        };
        let slopes = (0..12).map(|at| (objective(at, STEP) - objective(at, -STEP)) / (2.0 * STEP));
        assert_close::<T>(&gradient, &Vec::from_iter(slopes), 256.0, mode);
    }
}

#[test]
fn a_bag_needs_no_row_for_its_padding() {
    let mut rig = small("embeddingBag", &[("paddingIndex", 0.0), ("mean", 1.0)]);
    rig.hold(&[], &[]);
    assert_eq!(rig.forward(&[vec![0, 0], vec![]]).unwrap(), [0.0, 0.0]);
}

#[test]
fn a_frozen_table_gets_no_gradient() {
    for (kind, option) in [("embedding", "length"), ("embeddingBag", "mean")] {
        let mut rig = small(kind, &[(option, 1.0), ("frozen", 1.0)]);
        rig.hold(&[4], &[1.0]);
        rig.backward_from(1, Input::NotKept, &mut [1.0]);
        assert_eq!(rig.gradient(), [0.0]);
    }
}
