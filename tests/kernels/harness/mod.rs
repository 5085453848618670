//! What the tests share: random data, comparisons, and a `Rig` that calls a layer as the bridge
//! does.

pub mod allocation;
mod guard;
pub mod pixels;
pub mod tables;
pub mod windows;

use fastrand::Rng;
use firesteel::cpu::Cpu;
use firesteel::engines::{self, CreatedLayer};
use firesteel::error::Error;
use firesteel::layers::support::ids::IdRows;
use firesteel::layers::{Backward, Forward, Input, Layer, Needs, Weights, Workspace};
use firesteel::simd::{Isa, Real};

/// Declares a test that runs a generic function in both precisions on every instruction set.
macro_rules! everywhere {
    ($($name:ident),+ $(,)?) => {
        mod everywhere {$(
            #[test]
            fn $name() {
                for isa in crate::harness::tested_isas() {
                    println!("on {}", isa.name());
                    super::$name::<f32>(isa, &mut fastrand::Rng::with_seed(1));
                    super::$name::<f64>(isa, &mut fastrand::Rng::with_seed(2));
                }
            }
        )+}
    };
}
pub(crate) use everywhere;

/// All that this CPU has, or the one that `ONLY_ISA` names.
pub fn tested_isas() -> Vec<Isa> {
    let mut all = Isa::supported();
    if let Ok(name) = std::env::var("ONLY_ISA") {
        all.retain(|isa| isa.name() == name);
        assert!(!all.is_empty(), "this CPU has no instruction set '{name}'");
    }
    all
}

/// Those, and each with its extensions for int8 and bfloat16.
pub fn extended_isas() -> Vec<Isa> {
    tested_isas().into_iter().flat_map(|isa| isa.extended(|_| true).chain([isa])).collect()
}

/// Those that multiply in bfloat16, or emulate that.
pub fn bfloat16_isas() -> Vec<Isa> {
    extended_isas().into_iter().flat_map(|isa| isa.with_bfloat16(true)).collect()
}

/// Values in -1..1 that both precisions hold exactly.
pub fn random(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| f64::from(rng.f32() * 2.0 - 1.0)).collect()
}

/// Small whole numbers, whose sums of products are exact in any order.
pub fn whole(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| f64::from(rng.i8(-4..=4))).collect()
}

pub fn narrow<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::of(value)).collect()
}

pub fn widen<T: Real>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.widen()).collect()
}

/// The rows start after an id that belongs to none.
pub fn id_rows(rows: &[Vec<i32>]) -> IdRows {
    let (mut written, ids) = (IdRows::default(), rows.concat());
    let fill = |starts: &mut [i32], written_ids: &mut [i32]| {
        written_ids[0] = -7;
        written_ids[1..].copy_from_slice(&ids);
        starts[0] = 1;
        for (at, row) in rows.iter().enumerate() {
            starts[at + 1] = starts[at] + row.len() as i32;
        }
        Ok(())
    };
    written.write(rows.len() + 1, ids.len() + 1, fill).unwrap();
    written
}

/// Compares to within `roundings` of `T`'s rounding error, relative to the largest value.
#[track_caller]
pub fn assert_close<T: Real>(actual: &[f64], expected: &[f64], roundings: f64, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let scale = expected.iter().fold(1.0, |scale: f64, value| scale.max(value.abs()));
    let tolerance = roundings * T::epsilon().widen() * scale;
    for (index, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!((a - e).abs() <= tolerance, "{what}: element {index} is {a}, not {e}");
    }
}

/// The options that a refusal says were not read, or none if it is another error.
pub fn unread_in(refusal: &Error) -> Vec<String> {
    let message = refusal.to_string();
    let listed = message.split_once(" does not read ").and_then(|(_, rest)| rest.split_once(';'));
    let names = listed.into_iter().flat_map(|(names, _)| names.split(", "));
    names.map(|name| name.trim_matches('\'').to_string()).collect()
}

/// One layer with its weights and state, called as the bridge calls it.
pub struct Rig<T: Real> {
    pub layer: Box<dyn Layer<T>>,
    pub needs: Needs,
    pub workspace: Workspace<T>,
    pub state: Vec<f64>,
    pub seed: u64,
    /// Whether input gradients start at one, and are added to.
    pub adds: bool,
    /// The lengths of its rows, for a layer that takes their bounds as its last input.
    pub lengths: Option<Vec<usize>>,
    weights: Vec<T>,
    version: u64,
}

pub struct Gradients {
    pub inputs: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
}

impl<T: Real> Rig<T> {
    pub fn new(isa: Isa, threads: usize, kind: &str, options: &[(&str, f64)]) -> Self {
        let options = options.iter().copied().collect();
        let CreatedLayer { layer, needs } = engines::create::<T>("native", kind, &options).unwrap();
        let state = vec![0.0; layer.sizes().state];
        let workspace = Workspace::new(Cpu::new(isa, threads).unwrap());
        Self {
            layer,
            needs,
            workspace,
            state,
            seed: 7,
            adds: false,
            lengths: None,
            weights: vec![],
            version: 0,
        }
    }

    pub fn set_weights(&mut self, weights: &[f64]) {
        assert_eq!(weights.len(), self.layer.sizes().weights);
        self.weights = narrow(weights);
        self.version += 1;
    }

    /// Each step's id is its position.
    fn bounds(&self) -> Option<IdRows> {
        let rows = self.lengths.as_ref()?.iter().map(|&len| Vec::from_iter(0..len as i32));
        Some(id_rows(&Vec::from_iter(rows)))
    }

    /// Outputs start as NaN, so an element that is skipped or added to shows.
    pub fn forward(&mut self, inputs: &[&[f64]], training: bool) -> Vec<f64> {
        let sizes = self.layer.sizes();
        let (steps, bounds) = (inputs[0].len() / sizes.inputs[0], self.bounds());
        let rows = self.lengths.as_ref().map_or(steps, Vec::len);
        let inputs: Vec<Vec<T>> = inputs.iter().map(|input| narrow(input)).collect();
        let mut output =
            vec![T::nan(); sizes.output * if self.needs.pools_steps { rows } else { steps }];
        let pass = Forward {
            rows,
            training,
            seed: self.seed,
            weights: Weights::unshared(&self.weights, self.version),
            table: None,
            state: &mut self.state,
            inputs: &Vec::from_iter(
                inputs.iter().map(|x| Input::Dense(x)).chain(bounds.iter().map(Input::Ids)),
            ),
            output: &mut output,
        };
        self.layer.forward(&mut self.workspace, pass).unwrap();
        widen(&output)
    }

    /// The weight gradient starts at one, so a layer that overwrites it shows. The layer gets only
    /// what its needs ask for.
    pub fn backward(&mut self, inputs: &[&[f64]], output: &[f64], gradient: &[f64]) -> Gradients {
        let inputs: Vec<Vec<T>> = inputs.iter().map(|input| narrow(input)).collect();
        let before = if self.adds { T::one() } else { T::nan() };
        let mut input_gradients: Vec<_> = inputs.iter().map(|x| vec![before; x.len()]).collect();
        let mut weight_gradient = vec![T::one(); self.weights.len()];
        let (kept_output, bounds) = (narrow(output), self.bounds());
        let pass = Backward {
            rows: self.lengths.as_ref().map_or(output.len() / self.layer.sizes().output, Vec::len),
            weights: Weights::unshared(&self.weights, self.version),
            inputs: &Vec::from_iter(
                inputs
                    .iter()
                    .map(|x| match self.needs.rereads_inputs {
                        true => Input::Dense(x),
                        false => Input::NotKept,
                    })
                    .chain(bounds.iter().map(Input::Ids)),
            ),
            output: self.needs.rereads_output.then_some(&kept_output),
            output_gradient: &mut narrow(gradient),
            input_gradients: &mut input_gradients
                .iter_mut()
                .map(|x| Some(&mut x[..]))
                .collect::<Vec<_>>(),
            adds: self.adds,
            weight_gradient: &mut weight_gradient,
            table: None,
        };
        self.layer.backward(&mut self.workspace, pass).unwrap();
        Gradients {
            inputs: input_gradients
                .iter()
                .map(|sums| sums.iter().map(|sum| sum.widen() - f64::from(self.adds)).collect())
                .collect(),
            weights: weight_gradient.iter().map(|sum| sum.widen() - 1.0).collect(),
        }
    }
}

pub type Activation = (&'static [(&'static str, f64)], fn(f64) -> f64, fn(f64) -> f64);

/// Each activation that a layer can absorb: its options, its value, and its slope at an input.
pub const ACTIVATIONS: [Activation; 5] = [
    (&[], |x| x, |_| 1.0),
    (&[("relu", 1.0)], |x| x.max(0.0), |x| f64::from(x > 0.0)),
    (&[("negativeSlope", 0.25)], |x| x.max(x / 4.0), |x| if x > 0.0 { 1.0 } else { 0.25 }),
    (&[("tanh", 1.0)], f64::tanh, |x| x.cosh().powi(-2)),
    (&[("sigmoid", 1.0)], |x| 1.0 / (1.0 + (-x).exp()), |x| (2.0 * (x / 2.0).cosh()).powi(-2)),
];

pub fn zip_with(a: &[f64], b: &[f64], f: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

/// Holds a layer's output to `expected`, which takes the input and the weights. Its gradients are
/// held to that function's slopes along random directions, and three threads to the same bits.
pub fn assert_follows<T: Real>(
    rig: impl Fn(usize) -> Rig<T>,
    rng: &mut Rng,
    len: usize,
    expected: impl Fn(&[f64], &[f64]) -> Vec<f64>,
) {
    let known = [random(rng, len), random(rng, rig(1).layer.sizes().weights)];
    let wanted = expected(&known[0], &known[1]);
    let dy = random(rng, wanted.len());
    let [alone, shared] = [1, 3].map(|threads| {
        let mut rig = rig(threads);
        rig.set_weights(&known[1]);
        let y = rig.forward(&[&known[0]], true);
        let Gradients { mut inputs, weights } = rig.backward(&[&known[0]], &y, &dy);
        [inputs.remove(0), weights, y]
    });
    assert_eq!(alone, shared);
    assert_close::<T>(&alone[2], &wanted, 64.0, "the output");
    for part in 0..2 {
        let direction = random(rng, known[part].len());
        let loss = |distance: f64| {
            let mut moved = known.clone();
            moved[part] = zip_with(&known[part], &direction, |value, step| value + distance * step);
            zip_with(&expected(&moved[0], &moved[1]), &dy, |y, dy| y * dy).iter().sum::<f64>()
        };
        let slope = (loss(1e-7) - loss(-1e-7)) / 2e-7;
        let terms = zip_with(&alone[part], &direction, |gradient, step| gradient * step);
        let (found, size) =
            (terms.iter().sum::<f64>(), terms.iter().map(|term| term.abs()).sum::<f64>());
        assert!(
            (found - slope).abs() <= 1e-5 * (size + 1.0),
            "part {part} has {found}, not {slope}"
        );
    }
}
