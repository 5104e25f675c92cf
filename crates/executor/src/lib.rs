//! Executes one cycle: a plan, sent in waves and followed to its outcomes. No I/O and no clock.
//!
//! A driver calls [`Executor::poll`], performs the [`Request`] that it returns, passes the result and any change of the
//! cluster to [`Executor::handle_event`], and repeats until [`Request::Finish`]. The controller drives it against an
//! API server, and `simulate` against a simulated cluster.

#![warn(missing_docs)]

mod batch;
mod environment;
mod executor;
mod moves;
mod notice;
mod outcome;
mod protocol;
mod recorder;
mod sender;
mod surge;
mod tracked_move;
mod tracker;
mod validity;

pub use environment::{Environment, Timestamp, find_current};
pub use executor::{Executor, Options};
pub use notice::{Conclusion, Notice};
pub use outcome::{Failure, Outcome};
pub use protocol::{Event, EvictionResult, Request, SizeRecord, Totals};
pub use surge::SurgeStep;
