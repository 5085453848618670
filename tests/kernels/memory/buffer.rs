//! Buffers are aligned, and one that cannot be allocated is an error.

use firesteel::error::Error;
use firesteel::memory::Buffer;

#[test]
fn an_impossible_allocation_is_an_error() {
    for len in [1 << 58, usize::MAX] {
        assert!(matches!(Buffer::<f64>::zeroed(len), Err(Error::Memory { .. })));
    }
    assert_eq!(Buffer::<f32>::zeroed(5).unwrap().as_ptr().addr() % 64, 0);
}
