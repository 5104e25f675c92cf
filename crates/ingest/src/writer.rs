//! Writes a snapshot: a Kubernetes List with an object on each line.

use crate::target::{NOTE_KIND, Target};
use cluster::Object;
use serde_json::{Value, json};
use std::{
    io::{self, Write},
    vec::Drain,
};

/// Streams a snapshot to a [`Write`].
pub struct Writer<W> {
    out: W,
    separator: &'static str,
    /// The first write error, which is deferred because [`Target::add`] cannot return one.
    result: io::Result<()>,
}

impl<W: Write> Writer<W> {
    /// Writes the start of the List to `out`.
    pub fn new(mut out: W) -> Self {
        Self { result: out.write_all(br#"{"apiVersion":"v1","kind":"List","items":["#), separator: "\n", out }
    }

    /// Appends each line of `json` as one item.
    pub fn write_lines(&mut self, json: &[u8]) {
        for line in json.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            if self.result.is_ok() {
                let separator = std::mem::replace(&mut self.separator, ",\n");
                self.result = self.out.write_all(separator.as_bytes()).and_then(|()| self.out.write_all(line));
            }
        }
    }

    /// Appends `note` as the [`NOTE_KIND`] item, closes the List and returns the first write error. A broken pipe is
    /// not an error.
    pub fn finish(&mut self, note: Option<Value>) -> io::Result<()> {
        if let Some(Value::Object(fields)) = note {
            let mut note = json!({ "apiVersion": "descheduler/v1alpha2", "kind": NOTE_KIND });
            for (key, value) in fields {
                note[key] = value;
            }
            self.write_lines(note.to_string().as_bytes());
        }
        let written = std::mem::replace(&mut self.result, Ok(()));
        match written.and_then(|()| self.out.write_all(b"\n]}\n")).and_then(|()| self.out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            other => other,
        }
    }
}

impl<W: Write> Target for Writer<W> {
    fn exports(&self) -> bool {
        true
    }

    fn add(&mut self, _: Drain<Object>, json: &[u8]) {
        self.write_lines(json);
    }
}
