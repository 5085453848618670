//! Which rows of an embedding table are in memory, and their sparse gradient.

use firesteel::layers::Input;
use firesteel::optim::{Trained, TrainedTable};
use firesteel::simd::Isa;
use firesteel::table::TableShape;

use crate::harness::allocation::ALLOCATIONS;
use crate::harness::id_rows;
use crate::harness::tables::{TableRig, small};
use crate::optim::{UNIT, optimiser};

#[test]
fn training_a_table_allocates_in_its_first_step_alone() {
    let shape = TableShape { count: 1000, width: 4 };
    let mut rig =
        TableRig::<f32>::new(Isa::supported()[0], 1, "embeddingBag", shape, &[("max", 1.0)]);
    rig.hold_all(&[0.5; 4000]);
    let optimiser = optimiser::<f32>("adam", [0.0, 0.0, 0.1, 0.1, 1.0], vec![], vec![UNIT]);
    let mut state = vec![0.0; 8000];
    // Each step reads other rows, and some read more than the first.
    for (number, ids) in [(1, 0..40), (2, 100..150), (3, 500..507), (4, 900..960)] {
        let (ids, mut output) = (id_rows(&[ids.collect()]), [0.0; 4]);
        let before = ALLOCATIONS.get();
        rig.forward_into(1, Input::Ids(&ids), &mut output).unwrap();
        rig.backward_from(1, Input::Ids(&ids), &mut output);
        let table =
            TrainedTable { table: &mut rig.table, weights: &mut rig.values, state: &mut state };
        let trained =
            Trained { weights: &mut [], gradient: &mut [], state: &mut [], tables: &mut [table] };
        optimiser.step(&rig.workspace.cpu, 0.1, number, trained).unwrap();
        assert_eq!(ALLOCATIONS.get() > before, number == 1, "step {number}");
    }
}

#[test]
fn an_id_that_cannot_be_read_is_named() {
    let mut rig = small("embedding", &[("length", 1.0)]);
    let refusal =
        |rig: &mut TableRig<f32>, ids: &[i32]| rig.forward(&[ids.into()]).unwrap_err().to_string();
    assert!(refusal(&mut rig, &[3]).contains("id 3 is not held"));
    rig.hold(&[3], &[1.0]);
    assert!(refusal(&mut rig, &[4]).contains("id 4 is not held"));
    assert!(refusal(&mut rig, &[3, 3]).contains("row 0 has 2 ids"));
    for (ids, cause) in
        [([3, 3], "id 3 is among the held rows twice"), ([3, 10], "id 10 is outside")]
    {
        assert!(rig.table.hold(&ids).unwrap_err().to_string().contains(cause));
        assert_eq!(rig.table.resident_len(), 0);
    }
    rig.hold_all(&[0.0; 10]);
    assert!(refusal(&mut rig, &[10]).contains("id 10 is outside"));
    assert!(refusal(&mut rig, &[-1]).contains("id -1 is outside"));
}

#[test]
fn a_gradient_is_set_and_cleared() {
    let mut rig = small("embeddingBag", &[]);
    rig.hold(&[9, 2], &[1.0, 2.0]);
    rig.backward(&[vec![2]], &[5.0]);
    rig.table.gradient_mut().set(&[10.0, 20.0]).unwrap();
    rig.backward(&[vec![2, 2]], &[1.0]);
    assert_eq!(rig.gradient(), [10.0, 22.0]);
    rig.table.gradient_mut().clear();
    rig.backward(&[vec![2]], &[1.0]);
    assert_eq!(rig.gradient(), [0.0, 1.0]);
    rig.hold(&[2, 5, 9], &[0.0; 3]);
    rig.backward(&[vec![9]], &[3.0]);
    assert_eq!(rig.gradient(), [0.0, 0.0, 3.0]);
    rig.hold_all(&[0.0; 10]);
    assert_eq!(rig.gradient(), [0.0; 10]);
}
