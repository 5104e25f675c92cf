//! Limits the size of one object in a YAML snapshot, and thus the memory needed to decode it.
//!
//! The byte count is thread-local, because the YAML parser passes no state from the reader to the deserialized type.

use crate::protobuf::MAX_OBJECT_BYTES;
use std::{
    cell::Cell,
    io::{self, Read},
};

thread_local! {
    static BYTES_READ: Cell<usize> = const { Cell::new(0) };
}

/// Resets the byte count at the start of an object.
pub(crate) fn reset_byte_count() {
    BYTES_READ.set(0);
}

pub(crate) fn format_error() -> String {
    format!("an object may be at most {} MiB", MAX_OBJECT_BYTES >> 20)
}

/// A reader that fails once the current object exceeds `MAX_OBJECT_BYTES`.
pub(crate) struct SizeLimitedReader<R>(pub(crate) R);

impl<R: Read> Read for SizeLimitedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if BYTES_READ.get() > MAX_OBJECT_BYTES {
            return Err(io::Error::other(format_error()));
        }
        self.0.read(buffer).inspect(|length| BYTES_READ.set(BYTES_READ.get() + length))
    }
}
