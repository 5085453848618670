//! The pinball loss, against values worked out on paper.

use super::members::squared_error;
use crate::harness::assert_close;

#[test]
fn quantiles_have_the_pinball_loss_target_by_target() {
    let options = [("quantiles", 2.0), ("quantile0", 0.25), ("quantile1", 0.5)];
    let (output, target) = ([2.0, 10.0, -3.0, 3.0, 14.0, 4.0], [1.0, 10.0]);
    let (loss, gradient) = squared_error(&options, &output, &target).unwrap();
    let expected = [2.0, 0.0, -0.25, 0.5, 0.75, -0.5].map(|slope| slope / 3.0);
    assert_close::<f64>(&[loss], &[(1.0 + 0.0 + 1.0 + 1.0 + 3.0 + 3.0) / 3.0], 4.0, "the loss");
    assert_close::<f64>(&gradient, &expected, 4.0, "the gradient");
}

#[test]
fn quantiles_may_have_targets_of_their_own() {
    let options = [("quantiles", 1.0), ("quantile0", 0.25), ("separateTargets", 1.0)];
    let (loss, gradient) = squared_error(&options, &[2.0, 3.0], &[1.0, 7.0]).unwrap();
    assert_eq!((loss, gradient), (1.0 + 1.0, vec![2.0, -0.25]));
}
