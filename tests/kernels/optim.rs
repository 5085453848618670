//! SGD and Adam against PyTorch's formulas, on dense weights and on the rows of a table.

use std::ops::Range;

use fastrand::Rng;
use firesteel::cpu::Cpu;
use firesteel::engines;
use firesteel::optim::{Factors, Groups, Optimiser, Span, Trained, TrainedTable};
use firesteel::simd::{Isa, Real};
use firesteel::table::TableShape;

use crate::harness::tables::TableRig;
use crate::harness::{assert_close, everywhere, narrow, random, widen};

everywhere!(
    updates_follow_their_formulas,
    a_gradient_whose_square_overflows_is_clipped,
    cutting_a_span_changes_no_bit,
);

pub const UNIT: Factors = Factors { rate: 1.0, decay: 1.0 };

// None is PyTorch's default, so an option that goes unread shows.
const BETA1: f64 = 0.8;
const BETA2: f64 = 0.95;
const EPSILON: f64 = 1e-2;

pub fn optimiser<T: Real>(
    solver: &str,
    settings: [f64; 5],
    spans: Vec<Span>,
    tables: Vec<Factors>,
) -> Box<dyn Optimiser<T>> {
    let names = ["momentum", "nesterov", "weightDecay", "regParam", "maxGradNorm"];
    let adam = [("beta1", BETA1), ("beta2", BETA2), ("epsilon", EPSILON)];
    let settings = Vec::from_iter(names.into_iter().zip(settings));
    let of_rule = match solver {
        "adam" => &adam[..],
        _ if settings[0].1 == 0.0 => &settings[..1],
        _ => &settings[..2],
    };
    let options = of_rule.iter().chain(&settings[2..]).copied().collect();
    engines::create_optimiser("native", solver, &options, Groups::new(spans, tables).unwrap())
        .unwrap()
}

fn span(range: Range<usize>, factors: Factors) -> Span {
    Span { range, factors }
}

/// One weight of the reference.
#[derive(Clone)]
struct Weight {
    value: f64,
    state: [f64; 2],
    factors: Factors,
    /// Only for a weight that takes part in this step.
    gradient: Option<f64>,
}

/// It gives the penalty.
fn reference_step(
    solver: &str,
    settings: [f64; 5],
    rate: f64,
    number: i32,
    all: &mut [Weight],
) -> f64 {
    let [momentum, nesterov, decay, l2, limit] = settings;
    let whole = |w: &Weight| w.gradient.map(|gradient| gradient + l2 * w.factors.decay * w.value);
    let norm = all.iter().filter_map(whole).map(|g| g * g).sum::<f64>().sqrt();
    let clip = if limit > 0.0 { (limit / (norm + 1e-6)).min(1.0) } else { 1.0 };
    let mut penalty = 0.0;
    for weight in all {
        let Some(g) = whole(weight).map(|g| g * clip) else { continue };
        let Weight { value, state: [m, v], factors, .. } = weight;
        penalty += l2 * factors.decay / 2.0 * value.powi(2);
        let direction = if solver == "adam" {
            (*m, *v) = (BETA1 * *m + (1.0 - BETA1) * g, BETA2 * *v + (1.0 - BETA2) * g * g);
            *m / (1.0 - BETA1.powi(number)) / ((*v / (1.0 - BETA2.powi(number))).sqrt() + EPSILON)
        } else {
            *m = momentum * *m + g;
            if nesterov > 0.0 { g + momentum * *m } else { *m }
        };
        *value -= rate * factors.rate * (decay * factors.decay * *value + direction);
    }
    penalty
}

fn updates_follow_their_formulas<T: Real>(isa: Isa, rng: &mut Rng) {
    for case in 0..24 {
        let solver = ["sgd", "sgd", "adam"][case % 3];
        let settings = [0.5, 1.0, 0.25, 0.125, 2.0].map(|on| if rng.bool() { on } else { 0.0 });
        let [first, second, third, of_table] = [(); 4].map(|()| {
            let mut factor = || [1.0, 1.0, 0.5, 3.0, 0.0][rng.usize(..5)];
            Factors { rate: factor(), decay: factor() }
        });
        // The first cases are long enough for two threads.
        let (len, rows) = if case < 3 { (60_000, 2500) } else { (rng.usize(12..90), 6) };
        let (middle, width) = (len / 2, if case < 3 { 19 } else { rng.usize(1..20) });
        let mut spans =
            vec![span(1..3, first), span(3..middle, second), span(middle + 2..len - 1, third)];
        // The last cases train a table alone.
        spans.retain(|_| case < 21);
        let optimiser = optimiser::<T>(solver, settings, spans.clone(), vec![of_table]);

        let shape = TableShape { count: 10 * rows, width };
        let mut rig = TableRig::<T>::new(isa, 2, "embedding", shape, &[("length", 1.0)]);
        let held = Vec::from_iter((0..rows as i32).rev().map(|row| 10 * row));
        let start = random(rng, len + rows * width);
        let mut weights: Vec<T> = narrow(&start[..len]);
        rig.hold(&held, &start[len..]);
        let unmoved = |&value| Weight { value, state: [0.0; 2], factors: of_table, gradient: None };
        let mut expected = Vec::from_iter(start.iter().map(unmoved));
        let slots = optimiser.slots();
        let mut state = vec![T::ZERO; slots * optimiser.groups().trained_len()];
        let mut table_state = vec![T::ZERO; slots * rows * width];

        for number in 1..=3 {
            let (rate, raw) = (0.1 / f64::from(number), random(rng, start.len()));
            expected.iter_mut().for_each(|weight| weight.gradient = None);
            for Span { range, factors } in &spans {
                for at in range.clone() {
                    expected[at].factors = *factors;
                    expected[at].gradient = Some(raw[at]);
                }
            }
            let (mut read, mut output_gradient) = (vec![], vec![]);
            for slot in (0..rows).rev().filter(|_| rng.bool()) {
                read.push(vec![held[slot]]);
                for at in len + slot * width..len + (slot + 1) * width {
                    expected[at].gradient = Some(raw[at]);
                    output_gradient.push(raw[at]);
                }
            }
            rig.backward(&read, &output_gradient);

            let mut gradient: Vec<T> = narrow(&raw[..len]);
            let table = TrainedTable {
                table: &mut rig.table,
                weights: &mut rig.values,
                state: &mut table_state,
            };
            let trained = Trained {
                weights: &mut weights,
                gradient: &mut gradient,
                state: &mut state,
                tables: &mut [table],
            };
            let penalty = optimiser.step(&rig.workspace.cpu, rate, number as u64, trained).unwrap();

            let what = format!("{solver}, case {case}");
            let expected_penalty = reference_step(solver, settings, rate, number, &mut expected);
            assert_close::<T>(&[penalty], &[expected_penalty], 5000.0, &what);
            let values = Vec::from_iter(expected.iter().map(|weight| weight.value));
            assert_close::<T>(&widen(&[&weights[..], &rig.values].concat()), &values, 256.0, &what);
            // A table's state lies row by row, and within a row slot by slot.
            let remembered = expected[len..].chunks(width).flat_map(|row| {
                (0..slots).flat_map(move |slot| row.iter().map(move |weight| weight.state[slot]))
            });
            assert_close::<T>(&widen(&table_state), &Vec::from_iter(remembered), 256.0, &what);
            assert!(
                spans.iter().flat_map(|span| &gradient[span.range.clone()]).all(|g| g.is_zero())
            );
            assert!(rig.gradient().iter().all(|&g| g == 0.0));
        }
    }
}

/// The weights after one step of plain descent at a rate of 1, and then the penalty.
fn descend<T: Real>(
    isa: Isa,
    settings: [f64; 5],
    spans: Vec<Span>,
    start: &[f64],
    gradient: &[f64],
) -> Vec<f64> {
    let mut weights: Vec<T> = narrow(start);
    let trained = Trained {
        weights: &mut weights,
        gradient: &mut narrow(gradient),
        state: &mut [],
        tables: &mut [],
    };
    let optimiser = optimiser::<T>("sgd", settings, spans, vec![]);
    let penalty = optimiser.step(&Cpu::new(isa, 1).unwrap(), 1.0, 1, trained).unwrap();
    [widen(&weights), vec![penalty]].concat()
}

fn a_gradient_whose_square_overflows_is_clipped<T: Real>(isa: Isa, _: &mut Rng) {
    let settings = [0.0, 0.0, 0.0, 0.0, 5.0];
    let after = descend::<T>(isa, settings, vec![span(0..2, UNIT)], &[0.0; 2], &[3e30, -4e30]);
    assert_close::<T>(&after[..2], &[-3.0, 4.0], 8.0, "weights");
}

fn cutting_a_span_changes_no_bit<T: Real>(isa: Isa, rng: &mut Rng) {
    let [start, gradient] = [(); 2].map(|()| Vec::from_iter((0..500).map(|_| rng.f64())));
    let after = |spans| descend::<T>(isa, [0.0, 0.0, 0.1, 0.1, 1.0], spans, &start, &gradient);
    let whole = after(vec![span(0..500, UNIT)]);
    for cut in 1..40 {
        assert!(after(vec![span(0..cut, UNIT), span(cut..500, UNIT)]) == whole, "at {cut}");
    }
}

#[test]
fn overlapping_spans_and_negative_factors_are_refused() {
    let refusal = |spans, tables| Groups::new(spans, tables).err().unwrap().to_string();
    assert!(refusal(vec![span(0..2, UNIT), span(1..3, UNIT)], vec![]).contains("overlap"));
    assert!(refusal(vec![], vec![Factors { rate: -1.0, ..UNIT }]).contains("0 or more"));
}
