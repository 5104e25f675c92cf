//! The thread that watches and evicts.
//!
//! Waking for each packet costs more than handling it. Under heavy traffic the thread therefore sleeps briefly before
//! it parks, and then reads many packets at once. Without that, a list takes 1.3 times the CPU. The runtime's timers are
//! too coarse for it.

use std::{cell::RefCell, io, time::Duration};
use tokio::runtime::{Builder, LocalRuntime};

thread_local! {
    static BATCH_DELAYS: RefCell<Vec<Duration>> = const { RefCell::new(Vec::new()) };
}

/// Everything in this crate except the [`crate::Server`] must be called in this runtime.
pub fn runtime() -> io::Result<LocalRuntime> {
    let delay_park = || {
        if let Some(delay) = BATCH_DELAYS.with_borrow(|delays| delays.iter().min().copied()) {
            std::thread::sleep(delay);
        }
    };
    Builder::new_current_thread().enable_all().on_thread_park(delay_park).build_local(Default::default())
}

/// While it exists, reads are delayed by up to this long, so that they are batched.
pub(crate) struct ReadBatching(Duration);

impl ReadBatching {
    pub(crate) fn begin(delay: Duration) -> Self {
        BATCH_DELAYS.with_borrow_mut(|delays| delays.push(delay));
        Self(delay)
    }
}

impl Drop for ReadBatching {
    fn drop(&mut self) {
        BATCH_DELAYS.with_borrow_mut(|delays| {
            delays.iter().position(|&delay| delay == self.0).map(|index| delays.swap_remove(index))
        });
    }
}
