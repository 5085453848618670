//! The loss over some of an ensemble's members, against values worked out on paper.

use firesteel::cpu::Cpu;
use firesteel::engines;
use firesteel::error::Result;
use firesteel::loss::LossInputs;
use firesteel::simd::Isa;

/// Of one row with weight 2.
pub fn squared_error(
    options: &[(&str, f64)],
    output: &[f64],
    target: &[f64],
) -> Result<(f64, Vec<f64>)> {
    let loss = engines::create_loss::<f64>(
        "native",
        "squaredError",
        &options.iter().copied().collect(),
        vec![],
    )?;
    assert_eq!(loss.target_width(output.len()), target.len());
    let scored = LossInputs { width: output.len(), output, target, row_weights: &[2.0] };
    let mut gradient = vec![f64::NAN; output.len()];
    let cpu = Cpu::new(Isa::supported().into_iter().next().unwrap(), 1)?;
    Ok((loss.evaluate(&cpu, scored, &mut gradient)?, gradient))
}

#[test]
fn a_target_chooses_the_members_that_count() {
    // The members' errors are 1 and -3.
    let run = |choice| squared_error(&[("members", 2.0)], &[6.0, 2.0], &[5.0, choice]);
    assert_eq!(run(0.0).unwrap(), (10.0, vec![2.0, -6.0]));
    assert_eq!(run(1.0).unwrap(), (18.0, vec![0.0, -12.0]));
    assert_eq!(run(-1.0).unwrap(), (2.0, vec![4.0, 0.0]));
    assert_eq!(run(-3.0).unwrap(), (2.0, vec![-2.0, -2.0]));
    for choice in [3.0, -4.0, 0.5, f64::NAN] {
        assert!(run(choice).unwrap_err().to_string().contains("among 2 members"));
    }
}

#[test]
fn values_for_the_metric_do_not_reach_the_loss() {
    let options = [("members", 2.0), ("ignoredTargets", 2.0)];
    let found = squared_error(&options, &[6.0, 2.0], &[5.0, 80.0, 90.0, 0.0]).unwrap();
    assert_eq!(found, (10.0, vec![2.0, -6.0]));
}
