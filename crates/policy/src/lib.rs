//! The policy file: types, defaults and validation.
//!
//! The Rust types are the only definition of the format. A first pass checks the YAML against their JSON Schema, and
//! reports and removes each invalid value. The remainder is deserialized and checked for rules that span several keys,
//! so one call to [`load`] or [`parse`] reports every error. [`Policy::list_permissions`] gives the RBAC permissions
//! that a policy needs.

#![warn(missing_docs)]

#[macro_use]
mod macros;

pub mod args;
mod conflicts;
mod diagnostic;
mod document;
mod drain;
mod file;
mod metrics;
mod permissions;
mod plugin;
mod profile;
mod scheduler;
mod schema_check;
mod suggest;
mod tree;
mod v1alpha1;
mod values;
mod window;

pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use drain::Drain;
pub use file::{Limits, Policy, schema};
pub use metrics::{Prometheus, SecretReference};
pub use permissions::{AUTOSCALER_STATUS, CORE_KINDS, Need, Permission, SURGE_KINDS};
pub use plugin::{ExtensionPoint, STRATEGIES, StrategyConfig};
pub use profile::{Profile, SurgeMode};
pub use suggest::find_nearest;
pub use values::{CountOrPercent, LabelSelector, Namespaces};
pub use window::{WindowStatus, Windows};

use encoding_rs_io::DecodeReaderBytesBuilder;
use std::{fs::File, io::Read, path::Path};

/// The maximum size of a policy file. A ConfigMap holds at most 1 MiB.
pub const MAX_BYTES: u64 = 2 << 20;

/// The default policy, which the Helm chart and the manifests also use.
pub const DEFAULT_POLICY: &str = include_str!("default.yaml");

/// A valid policy and its warnings.
#[derive(Debug)]
pub struct Loaded {
    /// The policy, with defaults applied.
    pub policy: Policy,
    /// The warnings, sorted by position.
    pub warnings: Vec<Diagnostic>,
}

/// Reads and validates the policy file at `path`.
pub fn load(path: &Path) -> Result<Loaded, Diagnostics> {
    parse(&path.display().to_string(), &read_file(path)?)
}

/// Converts the v1alpha1 policy at `path` to v1alpha2. Returns the YAML text, and a warning for each omitted key.
pub fn convert(path: &Path) -> Result<(String, Vec<Diagnostic>), Diagnostics> {
    let name = path.display().to_string();
    let mut diagnostics = Diagnostics::new(&name);
    let root = document::find_policy(&read_file(path)?, document::OLD_API_VERSION, &mut diagnostics);
    let converted = root.map(|root| v1alpha1::convert(&root, &mut diagnostics));
    let Some(policy) = converted.filter(|_| !diagnostics.has_errors()) else {
        return Err(diagnostics.into_sorted());
    };
    let text =
        serde_saphyr::to_string(&policy).map_err(|error| Diagnostics::for_whole_file(&name, error.to_string()))?;
    diagnostics.0.extend(parse(&format!("{name}, once converted"), &text)?.warnings);
    Ok((text, diagnostics.0))
}

fn read_file(path: &Path) -> Result<String, Diagnostics> {
    let name = path.display().to_string();
    let mut text = String::new();
    let decode = |file| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    match File::open(path).and_then(|file| decode(file).take(MAX_BYTES + 1).read_to_string(&mut text)) {
        Ok(length) if length as u64 <= MAX_BYTES => Ok(text),
        Ok(_) => Err(Diagnostics::for_whole_file(&name, format!("a policy may be at most {} MiB", MAX_BYTES >> 20))),
        Err(error) => Err(Diagnostics::for_whole_file(&name, error.to_string())),
    }
}

/// Parses and validates the policy in `text`. `name` is the file name that diagnostics show.
pub fn parse(name: &str, text: &str) -> Result<Loaded, Diagnostics> {
    let mut diagnostics = Diagnostics::new(name);
    let policy = document::find_policy(text, document::API_VERSION, &mut diagnostics)
        .and_then(|root| file::resolve_policy(root, &mut diagnostics));
    match policy {
        Some(policy) if !diagnostics.has_errors() => Ok(Loaded { policy, warnings: diagnostics.into_sorted().0 }),
        _ => Err(diagnostics.into_sorted()),
    }
}
