//! Tensors that are placed in one arena never share an element.

use std::sync::{Arc, RwLock};

use fastrand::Rng;
use firesteel::memory::{Arena, Tensor};

#[test]
fn a_tensor_keeps_its_values_until_another_is_placed_over_it() {
    let (mut rng, mut arena) = (Rng::with_seed(1), Arena::<f32>::default());
    let tensors = Vec::from_iter((0..6).map(|_| Arc::new(RwLock::new(Tensor::zeroed(0).unwrap()))));
    let (mut places, mut len) = (vec![0..0; 6], 0);
    for turn in 0..2000 {
        if turn % 500 == 0 {
            len += 40;
            arena.reserve(len).unwrap();
            places.fill(0..0);
        }
        let (chosen, start) = (rng.usize(..6), rng.usize(..len));
        let range = start..len.min(start + rng.usize(..12));
        arena.place(&tensors[chosen], range.clone()).unwrap();
        tensors[chosen].write().unwrap().slice_mut(0, range.len()).unwrap().fill(chosen as f32);
        places
            .iter_mut()
            .filter(|other| other.start.max(range.start) < other.end.min(range.end))
            .for_each(|other| *other = 0..0);
        places[chosen] = range;
        for (number, (tensor, place)) in tensors.iter().zip(&places).enumerate() {
            let tensor = tensor.read().unwrap();
            assert_eq!(tensor.slice(0, place.len()).unwrap(), vec![number as f32; place.len()]);
            assert!(tensor.slice(0, place.len() + 1).is_err());
        }
    }
}

#[test]
fn a_tensor_in_use_is_not_displaced() {
    let [first, second, unplaceable] =
        [0, 0, 3].map(|len| Arc::new(RwLock::new(Tensor::<f64>::zeroed(len).unwrap())));
    let mut arena = Arena::default();
    arena.reserve(8).unwrap();
    arena.place(&first, 0..4).unwrap();
    let held = first.read().unwrap();
    assert!(arena.place(&second, 3..5).is_err() && arena.reserve(9).is_err());
    assert!(arena.place(&second, 4..9).is_err() && arena.place(&unplaceable, 4..5).is_err());
    assert!(arena.place(&second, 4..8).is_ok() && held.slice(0, 4).is_ok());
}
