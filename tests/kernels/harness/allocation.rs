//! A global allocator that counts, so that a test can show that a training step allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use firesteel::layers::{Backward, Forward, Input, Weights};
use firesteel::simd::Isa;

use crate::harness::Rig;
use crate::harness::guard::Guard;

thread_local!(pub static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: this only counts, and leaves the work to one allocator for the whole run.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { Guard::chosen().map_or_else(|| System.alloc(layout), |guard| guard.alloc(layout)) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            match Guard::chosen() {
                Some(guard) => guard.dealloc(pointer, layout),
                None => System.dealloc(pointer, layout),
            }
        }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Asserts that only a layer's first step allocates, as its weights change and batches shrink.
pub fn assert_steady(kind: &str, options: &[(&str, f64)]) {
    let Rig { mut layer, mut workspace, mut state, .. } =
        Rig::<f32>::new(Isa::supported()[0], 1, kind, options);
    let sizes = layer.sizes();
    let (values, mut weight_gradient) = (vec![0.5; sizes.weights], vec![0.0; sizes.weights]);
    for (version, rows) in [(1, 40), (2, 40), (3, 28), (4, 7)] {
        let x = Vec::from_iter(sizes.inputs.iter().map(|size| vec![1.0; rows * size]));
        let mut dx = x.clone();
        let mut wanted = Vec::from_iter(dx.iter_mut().map(|dx| Some(&mut dx[..])));
        let (mut y, mut dy) = (vec![0.0; rows * sizes.output], vec![1.0; rows * sizes.output]);
        let (weights, inputs) = (
            Weights::unshared(&values, version),
            &Vec::from_iter(x.iter().map(|x| Input::Dense(x))),
        );
        let before = ALLOCATIONS.get();
        let state = &mut state[..];
        let pass = Forward {
            rows,
            training: true,
            seed: 0,
            weights,
            table: None,
            state,
            inputs,
            output: &mut y,
        };
        layer.forward(&mut workspace, pass).unwrap();
        let pass = Backward {
            rows,
            weights,
            inputs,
            output: Some(&y),
            output_gradient: &mut dy,
            input_gradients: &mut wanted,
            adds: false,
            weight_gradient: &mut weight_gradient,
            table: None,
        };
        layer.backward(&mut workspace, pass).unwrap();
        assert_eq!(ALLOCATIONS.get() > before, version == 1, "{kind}, step {version}");
    }
}
