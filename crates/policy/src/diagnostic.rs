//! Errors and warnings about a policy, with their source locations.

use crate::tree::{Node, SourceLocation};
use std::fmt;

/// Whether a diagnostic makes the policy invalid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    /// The policy is rejected.
    Error,
    /// The policy is accepted.
    Warning,
}

/// One error or warning.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// Whether this is an error or a warning.
    pub severity: Severity,
    /// The name of the policy file.
    pub file: String,
    /// The 1-based line, or 0 if the diagnostic applies to the whole file.
    pub line: u64,
    /// The 1-based column, or 0 if `line` is 0.
    pub column: u64,
    /// The key path, such as `profiles[0].plugins`.
    pub path: String,
    /// What is wrong and, where possible, how to fix it.
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.file)?;
        if self.line > 0 {
            write!(f, ":{}:{}", self.line, self.column)?;
        }
        if !self.path.is_empty() {
            write!(f, ": {}", self.path)?;
        }
        write!(f, ": {}", self.message)
    }
}

/// All diagnostics of one file, sorted by position.
#[derive(Debug)]
pub struct Diagnostics(pub Vec<Diagnostic>, String);

impl Diagnostics {
    pub(crate) fn new(file: &str) -> Self {
        Self(Vec::new(), file.to_owned())
    }

    pub(crate) fn for_whole_file(file: &str, message: String) -> Self {
        let mut diagnostics = Self::new(file);
        diagnostics.error(&SourceLocation::default(), message);
        diagnostics
    }

    pub(crate) fn error(&mut self, location: &SourceLocation, message: impl Into<String>) {
        self.add(Severity::Error, location, message.into());
    }

    pub(crate) fn warn(&mut self, location: &SourceLocation, message: impl Into<String>) {
        self.add(Severity::Warning, location, message.into());
    }

    fn add(
        &mut self,
        severity: Severity,
        &SourceLocation { line, column, ref path }: &SourceLocation,
        message: String,
    ) {
        self.0.push(Diagnostic { severity, file: self.1.clone(), line, column, path: path.clone(), message });
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.0.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    pub(crate) fn into_sorted(mut self) -> Self {
        self.0.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        self
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|diagnostic| match diagnostic.severity {
            Severity::Error => writeln!(f, "error: {diagnostic}"),
            Severity::Warning => writeln!(f, "warning: {diagnostic}"),
        })
    }
}

impl std::error::Error for Diagnostics {}

/// The validation rules that a JSON Schema cannot express.
pub(crate) trait Validate {
    /// Reports violations through `args`, which points to the plugin's `args`.
    fn validate(&self, args: &mut Cursor);
}

/// Points to a value in the policy, which may be absent, and reports diagnostics at its location.
pub(crate) struct Cursor<'a> {
    node: Option<&'a Node>,
    location: SourceLocation,
    /// True if the schema check has reported and removed this value, so that it must not also be reported as missing.
    is_removed: bool,
    diagnostics: &'a mut Diagnostics,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(root: &'a Node, diagnostics: &'a mut Diagnostics) -> Self {
        Self { node: Some(root), location: root.location.clone(), is_removed: false, diagnostics }
    }

    pub(crate) fn key(&mut self, key: &str) -> Cursor<'_> {
        let node = self.node.and_then(|node| node.get(key));
        let is_removed = self.is_removed
            || self.node.is_some_and(|node| node.removed_keys.iter().any(|removed_key| removed_key == key));
        let location = node.map_or_else(|| self.location.key(key), |node| node.location.clone());
        Cursor { node, location, is_removed, diagnostics: self.diagnostics }
    }

    pub(crate) fn item(&mut self, index: usize) -> Cursor<'_> {
        let node = self.node.and_then(|node| node.items().get(index));
        let location = node.map_or(&self.location, |node| &node.location).clone();
        Cursor { node, location, is_removed: self.is_removed, diagnostics: self.diagnostics }
    }

    pub(crate) fn error(&mut self, message: impl Into<String>) {
        self.diagnostics.error(&self.location, message);
    }

    /// Reports a missing value, unless it is missing because the schema check removed it.
    pub(crate) fn report_missing(&mut self, message: impl Into<String>) {
        if !self.is_removed && self.node.is_none_or(Node::is_complete) {
            self.error(message);
        }
    }

    pub(crate) fn warn(&mut self, message: impl Into<String>) {
        self.diagnostics.warn(&self.location, message);
    }

    /// Reports an error at the key `second` if both keys are set.
    pub(crate) fn forbid_both(&mut self, (first, has_first): (&str, bool), (second, has_second): (&str, bool)) {
        if has_first && has_second {
            self.key(second).error(format!("`{first}` and `{second}` cannot be used together: keep one of them"));
        }
    }
}
