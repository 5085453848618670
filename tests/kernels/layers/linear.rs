//! The linear layer against ndarray's products.

use fastrand::Rng;
use firesteel::simd::{Isa, Real};
use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use crate::harness::allocation::assert_steady;
use crate::harness::{Rig, assert_close, everywhere, random};

everywhere!(matches_the_reference_as_batches_and_weights_change);

fn matches_the_reference_as_batches_and_weights_change<T: Real>(isa: Isa, rng: &mut Rng) {
    for case in 0..24 {
        let (inputs, outputs) =
            if case == 0 { (300, 70) } else { (rng.usize(1..70), rng.usize(1..70)) };
        let (bias, sigmoid) = (rng.bool(), rng.bool());
        let options = [
            ("inputs", inputs as f64),
            ("outputs", outputs as f64),
            ("bias", f64::from(bias)),
            ("sigmoid", f64::from(sigmoid)),
        ];
        let mut rig = Rig::<T>::new(isa, 1 + (case + 1) % 2, "linear", &options);
        for rows in [rng.usize(1..20), if case == 0 { 140 } else { 33 }, 1] {
            let weights = random(rng, rig.layer.sizes().weights);
            let (x, dy) = (random(rng, rows * inputs), random(rng, rows * outputs));
            rig.set_weights(&weights);
            let output = rig.forward(&[&x], true);
            let gradients = rig.backward(&[&x], &output, &dy);

            let (w, b) = weights.split_at(outputs * inputs);
            let w = ArrayView2::from_shape((outputs, inputs), w).unwrap();
            let x = Array2::from_shape_vec((rows, inputs), x).unwrap();
            let mut dz = Array2::from_shape_vec((rows, outputs), dy).unwrap();
            let mut y = x.dot(&w.t());
            if bias {
                y += &ArrayView1::from(b);
            }
            if sigmoid {
                y.mapv_inplace(|z| 1.0 / (1.0 + (-z).exp()));
                dz *= &y.mapv(|y| y * (1.0 - y));
            }
            let db = dz.sum_axis(Axis(0)).into_iter().filter(|_| bias);
            let dw: Vec<f64> = dz.t().dot(&x).into_iter().chain(db).collect();
            let what = format!("{rows} rows of {options:?}");
            assert_close::<T>(&output, &Vec::from_iter(y), 32.0, &what);
            assert_close::<T>(&gradients.inputs[0], &Vec::from_iter(dz.dot(&w)), 32.0, &what);
            assert_close::<T>(&gradients.weights, &dw, 32.0, &what);
        }
    }
}

#[test]
fn weights_that_have_just_changed_give_the_bits_of_packed_ones() {
    let mut rng = Rng::with_seed(4);
    for isa in [crate::harness::tested_isas(), crate::harness::bfloat16_isas()].concat() {
        for (bias, activation) in [(1.0, "relu"), (0.0, "tanh")] {
            let options = [("inputs", 531.0), ("outputs", 43.0), ("bias", bias), (activation, 1.0)];
            let mut rig = Rig::<f32>::new(isa, 2, "linear", &options);
            rig.set_weights(&crate::harness::random(&mut rng, rig.layer.sizes().weights));
            let x = crate::harness::random(&mut rng, 37 * 531);
            assert_eq!(rig.forward(&[&x], true), rig.forward(&[&x], false));
        }
    }
}

#[test]
fn a_linear_layer_allocates_in_its_first_step_alone() {
    assert_steady(
        "linear",
        &[("inputs", 600.0), ("outputs", 70.0), ("bias", 1.0), ("sigmoid", 1.0)],
    );
}
