//! Validation of ragged rows of ids.

use firesteel::layers::support::ids::IdRows;

use crate::harness::id_rows;

#[test]
fn row_starts_that_do_not_fit_leave_no_rows() {
    for starts in [&[][..], &[-1, 1], &[1, 0], &[0, 3]] {
        let mut ids: IdRows = id_rows(&[vec![1, 2]]);
        let written = ids.write(starts.len(), 2, |written, _| {
            written.copy_from_slice(starts);
            Ok(())
        });
        assert!(written.is_err() && ids.check(1).is_err(), "{starts:?}");
    }
}
