//! Classification and regression losses against their formulas.

mod members;
mod quantiles;

use fastrand::Rng;
use firesteel::cpu::Cpu;
use firesteel::engines;
use firesteel::error::Result;
use firesteel::loss::LossInputs;
use firesteel::simd::{Isa, Real};

use crate::harness::{assert_close, everywhere, narrow, random, widen};

everywhere!(
    cross_entropy_matches_the_reference,
    cross_entropy_stays_finite_where_a_probability_underflows,
    cross_entropy_refuses_a_label_that_is_no_class,
    regression_losses_are_weighted_means,
    class_weights_and_smoothing_follow_their_formulas,
    binary_cross_entropy_is_exact_for_large_logits
);

#[derive(Clone, Copy, Debug)]
struct Loss<'a> {
    kind: &'a str,
    smoothing: f64,
    class_weights: &'a [f64],
}

fn plain(kind: &str) -> Loss<'_> {
    Loss { kind, smoothing: 0.0, class_weights: &[] }
}

fn evaluate<T: Real>(
    isa: Isa,
    loss: Loss,
    output: &[f64],
    target: &[f64],
    row_weights: &[f64],
) -> Result<(f64, Vec<f64>)> {
    let (width, output) = (output.len() / row_weights.len(), &narrow::<T>(output));
    let mut gradient = vec![T::nan(); output.len()];
    let scored = LossInputs { width, output, target, row_weights };
    let option = match loss.kind {
        "huber" => Some(("delta", 2.0)),
        "crossEntropy" | "binaryCrossEntropy" => Some(("labelSmoothing", loss.smoothing)),
        _ => None,
    };
    let options = option.into_iter().collect();
    let loss = engines::create_loss::<T>("native", loss.kind, &options, loss.class_weights.into())?;
    Ok((loss.evaluate(&Cpu::new(isa, 1)?, scored, &mut gradient)?, widen(&gradient)))
}

fn cross_entropy_matches_the_reference<T: Real>(isa: Isa, rng: &mut Rng) {
    for classes in 1..=35 {
        let rows = rng.usize(1..6);
        let logits: Vec<f64> = random(rng, rows * classes).iter().map(|x| 8.0 * x).collect();
        let labels: Vec<f64> = (0..rows).map(|_| rng.usize(..classes) as f64).collect();
        let weights: Vec<f64> = (0..rows).map(|_| rng.f64()).collect();
        let (mut loss, mut gradient) = (0.0, vec![]);
        for (row, logits) in logits.chunks(classes).enumerate() {
            let sum: f64 = logits.iter().map(|z| z.exp()).sum();
            loss += weights[row] * (sum.ln() - logits[labels[row] as usize]);
            let slope = |k: usize| logits[k].exp() / sum - f64::from(k as f64 == labels[row]);
            gradient.extend((0..classes).map(|k| weights[row] * slope(k)));
        }
        let actual = evaluate::<T>(isa, plain("crossEntropy"), &logits, &labels, &weights).unwrap();
        assert_close::<T>(&[actual.0], &[loss], 16.0, "the loss");
        assert_close::<T>(&actual.1, &gradient, 8.0, "the gradient");
    }
}

fn cross_entropy_stays_finite_where_a_probability_underflows<T: Real>(isa: Isa, _: &mut Rng) {
    let actual = evaluate::<T>(isa, plain("crossEntropy"), &[9000.0, -9000.0, 0.0], &[1.0], &[1.0]);
    assert_eq!(actual.unwrap(), (18000.0, vec![1.0, -1.0, 0.0]));
}

fn cross_entropy_refuses_a_label_that_is_no_class<T: Real>(isa: Isa, _: &mut Rng) {
    for label in [-1.0, 0.5, 2.0, f64::NAN] {
        let error =
            evaluate::<T>(isa, plain("crossEntropy"), &[0.0, 0.0], &[label], &[1.0]).unwrap_err();
        assert!(error.to_string().contains("from 0 to 1"));
    }
}

fn regression_losses_are_weighted_means<T: Real>(isa: Isa, _: &mut Rng) {
    // The errors are 3 and 0 in a row of weight 1, then -1 and -4 in a row of weight 4.
    let run = |loss| {
        evaluate::<T>(isa, loss, &[4.0, 2.0, 0.0, 1.0], &[1.0, 2.0, 1.0, 5.0], &[1.0, 4.0]).unwrap()
    };
    assert_eq!(run(plain("squaredError")), (38.5, vec![3.0, 0.0, -4.0, -16.0]));
    assert_eq!(run(plain("absoluteError")), (11.5, vec![0.5, 0.0, -2.0, -2.0]));
    assert_eq!(run(plain("huber")), (15.0, vec![1.0, 0.0, -2.0, -4.0]));
}

/// A row's loss, as PyTorch documents it.
fn classifier_loss(loss: Loss, logits: &[f64], target: &[f64]) -> f64 {
    let (width, smoothing) = (logits.len() as f64, loss.smoothing);
    let weight = |class: usize| loss.class_weights.get(class).copied().unwrap_or(1.0);
    if loss.kind == "crossEntropy" {
        let sum: f64 = logits.iter().map(|z| z.exp()).sum();
        let surprise = |class: usize| -weight(class) * (logits[class].exp() / sum).ln();
        let all: f64 = (0..logits.len()).map(surprise).sum();
        return (1.0 - smoothing) * surprise(target[0] as usize) + smoothing / width * all;
    }
    let term = |at: usize| {
        let (p, t) =
            (1.0 / (1.0 + (-logits[at]).exp()), target[at] * (1.0 - smoothing) + smoothing / 2.0);
        -weight(at) * t * p.ln() - (1.0 - t) * (1.0 - p).ln()
    };
    (0..logits.len()).map(term).sum::<f64>() / width
}

fn class_weights_and_smoothing_follow_their_formulas<T: Real>(isa: Isa, rng: &mut Rng) {
    const STEP: f64 = 1e-5;
    for case in 0..32 {
        let (kind, width) = (["crossEntropy", "binaryCrossEntropy"][case % 2], rng.usize(1..20));
        let weights = Vec::from_iter((0..width * (case / 2 % 2)).map(|_| 3.0 * rng.f64()));
        let loss = Loss { kind, smoothing: [0.0, 0.2, 1.0][case / 4 % 3], class_weights: &weights };
        let logits = Vec::from_iter(random(rng, 3 * width).iter().map(|z| 4.0 * z));
        let target = match kind {
            "crossEntropy" => Vec::from_iter((0..3).map(|_| rng.usize(..width) as f64)),
            _ => Vec::from_iter((0..3 * width).map(|_| f64::from(rng.u8(..=4)) / 4.0)),
        };
        let row_weights = [0.5, 0.0, 2.0];
        let total = |at: usize, step: f64| -> f64 {
            let mut moved = logits.clone();
            moved[at] += step;
            let rows = moved.chunks(width).zip(target.chunks(target.len() / 3)).zip(row_weights);
            rows.map(|((z, t), weight)| weight * classifier_loss(loss, z, t)).sum()
        };
        let slopes =
            (0..logits.len()).map(|at| (total(at, STEP) - total(at, -STEP)) / (2.0 * STEP));
        let (actual, gradient) = evaluate::<T>(isa, loss, &logits, &target, &row_weights).unwrap();
        assert_close::<T>(&[actual], &[total(0, 0.0)], 64.0, &format!("{loss:?}"));
        // The differences themselves are only about as exact as a float.
        assert_close::<f32>(&gradient, &Vec::from_iter(slopes), 8.0, &format!("{loss:?}"));
    }
}

fn binary_cross_entropy_is_exact_for_large_logits<T: Real>(isa: Isa, _: &mut Rng) {
    let (logits, target) = ([9000.0, -9000.0, 9000.0, -9000.0], [0.0, 1.0, 1.0, 0.0]);
    let actual = evaluate::<T>(isa, plain("binaryCrossEntropy"), &logits, &target, &[4.0]);
    assert_eq!(actual.unwrap(), (18000.0, vec![1.0, -1.0, 0.0, 0.0]));
}

#[test]
fn bad_settings_and_labels_are_named() {
    let (binary, classes) = (plain("binaryCrossEntropy"), plain("crossEntropy"));
    for (loss, label, cause) in [
        (binary, 1.5, "from 0 to 1"),
        (binary, f64::NAN, "from 0 to 1"),
        (Loss { class_weights: &[1.0, 1.0], ..binary }, 0.0, "2 class weights for 1"),
        (Loss { class_weights: &[1.0, 1.0], ..classes }, 0.0, "2 class weights for 1"),
        (Loss { class_weights: &[-1.0], ..classes }, 0.0, "0 or more"),
        (Loss { smoothing: 2.0, ..classes }, 0.0, "labelSmoothing"),
        (Loss { class_weights: &[1.0], ..plain("huber") }, 0.0, "no classes"),
    ] {
        let error =
            evaluate::<f32>(Isa::supported()[0], loss, &[0.0], &[label], &[1.0]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
