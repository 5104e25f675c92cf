//! Reads snapshots: the output of `kubectl get -o json` or `-o yaml`.

use crate::{
    document::{Document, YamlDocument},
    json,
    size_limit::{self, SizeLimitedReader},
};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

pub use crate::target::{NOTE_KIND, Target};

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// A failure to read a snapshot, with the name of the input.
#[derive(Debug, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct Error {
    name: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] json::Error),
    #[error("{0}")]
    Yaml(String),
    #[error("the input is empty")]
    Empty,
    #[error("the directory has no .json, .yaml or .yml file")]
    NoFiles,
}

/// Adds to `target` the objects of the file `path`, or of the JSON and YAML files under the directory `path`. A later
/// object replaces an earlier one of the same name. Returns the [`NOTE_KIND`] item, if any.
pub fn read_path(path: &Path, target: &mut dyn Target) -> Result<Option<Value>, Error> {
    let build_error = |path: &Path, cause| Error { name: path.display().to_string(), cause };
    let files = if path.is_dir() {
        list_files_recursively(path).map_err(|error| build_error(path, error.into()))?
    } else {
        vec![path.into()]
    };
    if files.is_empty() {
        return Err(build_error(path, Cause::NoFiles));
    }
    files.iter().try_fold(None, |note, path| {
        let mut file = File::open(path).map_err(|error| build_error(path, error.into()))?;
        Ok(read(&path.display().to_string(), &mut file, target)?.or(note))
    })
}

fn list_files_recursively(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type()?.is_dir() {
            files.extend(list_files_recursively(&path)?);
        } else if path
            .extension()
            .is_some_and(|extension| EXTENSIONS.iter().any(|supported| extension.eq_ignore_ascii_case(supported)))
        {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// Adds the objects of `input` to `target`, and returns the [`NOTE_KIND`] item, if any. `name` identifies the input in
/// errors. The reader is a trait object, because each reader type would otherwise instantiate both parsers for every
/// wire type.
pub fn read(name: &str, input: &mut dyn Read, target: &mut dyn Target) -> Result<Option<Value>, Error> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    read_text(BufReader::with_capacity(64 << 10, text), target).map_err(|cause| Error { name: name.to_owned(), cause })
}

fn read_text(mut text: impl BufRead, target: &mut dyn Target) -> Result<Option<Value>, Cause> {
    // JSON is valid YAML, but the JSON parser is many times faster. A leading slash is a comment in a JSON file.
    if matches!(text.fill_buf()?.trim_ascii_start().first(), Some(b'{' | b'[' | b'/')) {
        let mut document = Document::new(target.exports());
        json::read(&mut text, &mut document, target)?;
        Ok(document.note)
    } else if target.exports() {
        read_yaml::<true>(&mut text, target)
    } else {
        read_yaml::<false>(&mut text, target)
    }
}

fn read_yaml<const EXPORTS: bool>(text: &mut dyn Read, target: &mut dyn Target) -> Result<Option<Value>, Cause> {
    size_limit::reset_byte_count();
    let (mut text, mut is_empty, mut note) = (SizeLimitedReader(text), true, None);
    for document in serde_saphyr::read_with_options::<_, YamlDocument<EXPORTS>>(&mut text, build_yaml_options()) {
        let YamlDocument(mut document) =
            document.map_err(|error| Cause::Yaml(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))?;
        document.flush_to(target);
        (is_empty, note) = (false, document.note.or(note));
    }
    if is_empty { Err(Cause::Empty) } else { Ok(note) }
}

/// Limits nesting depth and alias expansion. The total size is unlimited, because the input is not retained.
fn build_yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 200_000 },
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            max_total_scalar_bytes: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}
