//! The byte source of the JPEG decoder, which notices when the decoder throws data away.

use zune_jpeg::zune_core::bytestream::{ZByteIoError, ZByteReaderTrait, ZCursor, ZSeekFrom};

/// Damage often makes a scan yield its last pixel before its data ends. `zune-jpeg` then searches
/// for the next marker and reports nothing, even in strict mode. That search is the only place where
/// a successful decode asks whether the input has ended, so the question gives it away.
pub struct WatchedReader<'a> {
    cursor: ZCursor<&'a [u8]>,
    pub skipped_data: bool,
}

impl<'a> WatchedReader<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Self { cursor: ZCursor::new(file), skipped_data: false }
    }
}

macro_rules! forward_to_cursor {
    ($($method:ident($($argument:ident: $kind:ty)?) -> $result:ty;)+) => {$(
        #[inline(always)]
        fn $method(&mut self $(, $argument: $kind)?) -> $result {
            self.cursor.$method($($argument)?)
        }
    )+};
}

impl ZByteReaderTrait for WatchedReader<'_> {
    fn is_eof(&mut self) -> Result<bool, ZByteIoError> {
        let mut next = [0; 2];
        let is_at_marker =
            self.cursor.peek_exact_bytes(&mut next).is_ok() && matches!(next, [0xff, 1..=0xff]);
        self.skipped_data |= !is_at_marker;
        self.cursor.is_eof()
    }

    forward_to_cursor! {
        read_byte_no_error() -> u8;
        read_exact_bytes(bytes: &mut [u8]) -> Result<(), ZByteIoError>;
        read_bytes(bytes: &mut [u8]) -> Result<usize, ZByteIoError>;
        peek_bytes(bytes: &mut [u8]) -> Result<usize, ZByteIoError>;
        peek_exact_bytes(bytes: &mut [u8]) -> Result<(), ZByteIoError>;
        z_seek(from: ZSeekFrom) -> Result<u64, ZByteIoError>;
        z_position() -> Result<u64, ZByteIoError>;
        read_remaining(bytes: &mut Vec<u8>) -> Result<usize, ZByteIoError>;
    }
}
