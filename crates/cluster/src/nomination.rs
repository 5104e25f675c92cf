//! The scheduling gate that holds a replacement until it is nominated to a node.

use crate::Seconds;
use std::fmt;

const PREFIX: &str = "descheduler.io/nomination-";

/// Its name is `descheduler.io/nomination-OWNER-EXPIRY-SERIAL`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NominationGate {
    /// The installation that has added it, as in a managed taint.
    pub owner: Box<str>,
    /// From this time on, any installation removes it.
    pub until: Seconds,
    /// Distinguishes the gates of one process.
    pub serial: u32,
}

impl NominationGate {
    /// Returns None if `name` is another controller's gate.
    pub fn from_name(name: &str) -> Option<Self> {
        let [serial, until, owner] = name.strip_prefix(PREFIX)?.rsplitn(3, '-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let gate = Self { owner: owner.into(), until: until.parse().ok()?, serial: serial.parse().ok()? };
        // A gate is removed by its name.
        (gate.to_string() == name).then_some(gate)
    }
}

impl fmt::Display for NominationGate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{PREFIX}{}-{}-{}", self.owner, self.until, self.serial)
    }
}
