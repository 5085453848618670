//! The ensemble of perceptrons against a naive reference and finite differences.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};

use crate::harness::{Rig, assert_close, everywhere, random, zip_with};

everywhere!(outputs_match_the_reference, threads_change_no_bit);

#[derive(Clone, Copy, Debug)]
struct Sizes {
    members: usize,
    places: usize,
    place_width: usize,
    levels: usize,
    plain: usize,
    tables: usize,
    table_width: usize,
    width: usize,
    depth: usize,
    outputs: usize,
    averaged: bool,
}

impl Sizes {
    fn random(rng: &mut Rng, largest: usize) -> Self {
        let (places, tables) = (rng.usize(0..3), rng.usize(0..3));
        Self {
            members: rng.usize(1..4),
            places,
            place_width: rng.usize(1..largest),
            levels: if places == 0 { 0 } else { rng.usize(1..4) },
            plain: rng.usize(usize::from(places + tables == 0)..largest),
            tables,
            table_width: rng.usize(1..largest),
            width: rng.usize(1..2 * largest),
            depth: rng.usize(1..4),
            outputs: rng.usize(1..4),
            averaged: rng.bool(),
        }
    }

    fn rig<T: Real>(self, isa: Isa, threads: usize, dropout: f64) -> Rig<T> {
        let counts = [
            ("members", self.members),
            ("places", self.places),
            ("placeWidth", self.place_width),
            ("levels", self.levels),
            ("plain", self.plain),
            ("tables", self.tables),
            ("tableWidth", self.table_width),
            ("width", self.width),
            ("depth", self.depth),
            ("outputs", self.outputs),
            ("averaged", self.averaged.into()),
        ];
        let options = counts.map(|(name, count)| (name, count as f64));
        Rig::new(isa, threads, "ensemble", &[&options[..], &[("dropout", dropout)]].concat())
    }

    fn input_size(self) -> usize {
        self.places + self.plain + self.tables * self.members * self.table_width
    }

    /// Places lie on both ends and beyond them too.
    fn input(self, rng: &mut Rng, rows: usize) -> Vec<f64> {
        let mut input = random(rng, rows * self.input_size());
        for row in input.chunks_mut(self.input_size()) {
            for place in &mut row[..self.places] {
                *place = [0.0, 1.0, *place, place.abs(), place.abs(), 1.5][rng.usize(..6)];
            }
        }
        input
    }

    fn member(self, mut weights: &[f64], member: usize, row: &[f64]) -> Vec<f64> {
        let mut take =
            |len: usize| &weights.split_off(..self.members * len).unwrap()[member * len..][..len];
        let mut values = vec![0.0; self.places * self.place_width];
        for level in 0..self.levels {
            let knots = 4usize.pow(level as u32 + 1) + 1;
            for (at, weight) in take(values.len() * knots).iter().enumerate() {
                let (knot, column) = (at / values.len(), at % values.len());
                let position = row[column / self.place_width].clamp(0.0, 1.0) * (knots - 1) as f64;
                values[column] += (1.0 - (position - knot as f64).abs()).max(0.0) * weight;
            }
        }
        let (plain, looked_up) = row[self.places..].split_at(self.plain);
        values.extend(plain);
        values.extend(
            looked_up.chunks(self.table_width).skip(member).step_by(self.members).flatten(),
        );
        values = zip_with(&values, take(values.len()), |value, scale| value * scale);
        for layer in 0..=self.depth {
            let outputs = if layer == self.depth { self.outputs } else { self.width };
            let lines = take(outputs * values.len()).chunks(values.len());
            let sums = lines.zip(take(outputs)).map(|(line, bias)| bias + dot(line, &values));
            let gate =
                |sum: f64| if layer == self.depth { 1.0 } else { 1.0 / (1.0 + (-sum).exp()) };
            values = sums.map(|sum| sum * gate(sum)).collect();
        }
        values
    }

    fn reference(self, weights: &[f64], input: &[f64]) -> Vec<f64> {
        let of_row = |row| {
            let each = (0..self.members).map(|member| self.member(weights, member, row));
            match self.averaged {
                true => each.fold(vec![0.0; self.outputs], |mean, value| {
                    zip_with(&mean, &value, |mean, value| mean + value / self.members as f64)
                }),
                false => each.flatten().collect(),
            }
        };
        input.chunks(self.input_size()).flat_map(of_row).collect()
    }
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    zip_with(left, right, |a, b| a * b).iter().sum()
}

fn random_weights<T: Real>(rig: &mut Rig<T>, rng: &mut Rng) -> Vec<f64> {
    let weights = Vec::from_iter(random(rng, rig.layer.sizes().weights).iter().map(|w| w / 2.0));
    rig.set_weights(&weights);
    weights
}

fn outputs_match_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    for case in 0..16 {
        let sizes = Sizes::random(rng, if case == 0 { 3 } else { 20 });
        let mut rig = sizes.rig::<T>(isa, 1 + case % 2, 0.0);
        for rows in [if case == 0 { 400 } else { 5 }, 2] {
            let (weights, input) = (random_weights(&mut rig, rng), sizes.input(rng, rows));
            let expected = sizes.reference(&weights, &input);
            for training in [false, true] {
                let actual = rig.forward(&[&input], training);
                assert_close::<T>(&actual, &expected, 64.0, &format!("{sizes:?}"));
            }
        }
    }
}

fn threads_change_no_bit<T: Real>(isa: Isa, rng: &mut Rng) {
    for members in [1, 3] {
        let sizes = Sizes { members, width: 64, depth: 2, ..Sizes::random(rng, 9) };
        let (input, seed) = (sizes.input(rng, 70), rng.u64(..));
        let step = |threads| {
            let mut rig = sizes.rig::<T>(isa, threads, 0.25);
            random_weights(&mut rig, &mut Rng::with_seed(seed));
            let output = rig.forward(&[&input], true);
            let gradients = rig.backward(&[&input], &output, &output);
            (output, gradients.weights, gradients.inputs, rig.forward(&[&input], false))
        };
        assert!(step(1) == step(2 * members), "{sizes:?}");
    }
}

#[test]
fn gradients_match_finite_differences_with_dropout_too() {
    const STEP: f64 = 1e-6;
    let rng = &mut Rng::with_seed(3);
    for (case, isa) in (0..40).zip(Vec::from_iter(Isa::supported()).into_iter().cycle()) {
        let sizes = Sizes::random(rng, 12);
        let mut rig = sizes.rig::<f64>(isa, 1, [0.0, 0.3, 0.3][case % 3]);
        let (weights, input) = (random_weights(&mut rig, rng), sizes.input(rng, 6));
        let output = rig.forward(&[&input], true);
        let gradient = random(rng, output.len());
        let actual = rig.backward(&[&input], &output, &gradient);

        // Along random directions, so that a wrong gradient of any one weight shows.
        let by_weight = random(rng, weights.len());
        let mut by_input = random(rng, input.len());
        let rows = by_input
            .chunks_mut(sizes.input_size())
            .zip(actual.inputs[0].chunks(sizes.input_size()));
        for (row, given) in rows {
            row[..sizes.places + sizes.plain].fill(0.0);
            assert!(given[..sizes.places + sizes.plain].iter().all(|&slope| slope == 0.0));
        }
        let mut at = |step: f64| {
            rig.set_weights(&zip_with(&weights, &by_weight, |value, by| value + step * by));
            let moved = zip_with(&input, &by_input, |value, by| value + step * by);
            dot(&rig.forward(&[&moved], true), &gradient)
        };
        let expected = (at(STEP) - at(-STEP)) / (2.0 * STEP);
        let slope = dot(&actual.weights, &by_weight) + dot(&actual.inputs[0], &by_input);
        assert!(
            (slope - expected).abs() < 1e-7 * expected.abs().max(1.0),
            "{sizes:?}: {slope}, {expected}"
        );
    }
}

#[test]
fn dropout_keeps_the_mean_and_differs_by_row_member_and_seed() {
    let (rng, rows) = (&mut Rng::with_seed(4), 4000);
    let sizes = Sizes { members: 2, width: 40, depth: 1, outputs: 1, ..Sizes::random(rng, 4) };
    let sizes = Sizes { averaged: false, tables: 0, plain: 2, ..sizes };
    let mut rig = sizes.rig::<f64>(Isa::supported().into_iter().next().unwrap(), 1, 0.25);
    rig.set_weights(&vec![0.5; rig.layer.sizes().weights]);
    let input = vec![0.5; rows * sizes.input_size()];
    let (whole, dropped) = (rig.forward(&[&input], false)[0] - 0.5, rig.forward(&[&input], true));
    let shares = Vec::from_iter(dropped.iter().map(|output| (output - 0.5) / whole - 1.0));
    let mean = |term: &dyn Fn(&[f64]) -> f64| shares.chunks(2).map(term).sum::<f64>() / rows as f64;
    // A unit's variance is p / (1 - p).
    let variance = 1.0 / 3.0 / sizes.width as f64;
    assert!(mean(&|both| both[0]).abs() < 0.02);
    assert!((mean(&|both| both[0] * both[0]) / variance - 1.0).abs() < 0.25);
    assert!((mean(&|both| both[0] * both[1]) / variance).abs() < 0.1);
    rig.seed += 1;
    assert_ne!(rig.forward(&[&input], true), dropped);
}
