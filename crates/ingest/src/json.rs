//! Reads JSON through a sliding buffer, because serde_json parses a string several times as fast as a stream.
//!
//! A value that fits in the buffer is parsed in one call. The items of a larger list are parsed one at a time.

use crate::{
    document::{Document, TypeMeta},
    protobuf::MAX_OBJECT_BYTES,
    size_limit,
    target::Target,
};
use encoding_rs::{Decoder, UTF_8};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Deserializer;
use std::io::{self, BufRead};

const BUFFER_BYTES: usize = 256 << 10;
/// A list that is nested deeper than this is parsed as a single value.
const MAX_LIST_DEPTH: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{message} at line {line} column {column}")]
    Json { message: String, line: usize, column: isize },
}

pub(crate) fn read(input: &mut dyn BufRead, document: &mut Document, target: &mut dyn Target) -> Result<(), Error> {
    let decoder = UTF_8.new_decoder_without_bom_handling();
    let buffer = InputBuffer { input, decoder, text: String::new(), start: 0, has_ended: false, line: 1, column: 0 };
    let mut reader = Reader { buffer, document, target };
    while reader.buffer.peek()?.is_some() {
        reader.read_value(None, 0)?;
    }
    Ok(())
}

struct Reader<'a> {
    buffer: InputBuffer<'a>,
    document: &'a mut Document,
    target: &'a mut dyn Target,
}

impl Reader<'_> {
    fn read_value(&mut self, item_type: Option<&TypeMeta>, depth: usize) -> Result<(), Error> {
        let mut may_have_items = depth < MAX_LIST_DEPTH;
        loop {
            let mut parser = Deserializer::from_str(self.buffer.unparsed());
            match self.document.decode_entry(&mut parser, item_type) {
                Ok(()) => {
                    self.buffer.start += parser.into_iter::<IgnoredAny>().byte_offset();
                    self.document.flush_to(self.target);
                    return Ok(());
                }
                Err(error) if error.is_eof() && !self.buffer.has_ended => self.document.discard(),
                Err(error) => return Err(self.buffer.convert_error(&error)),
            }
            let length = self.buffer.unparsed().len();
            if length < BUFFER_BYTES {
                self.buffer.fill(BUFFER_BYTES)?;
            } else if std::mem::take(&mut may_have_items)
                && let Some((head, list_item_type)) = parse_list_head(self.buffer.unparsed(), item_type)
            {
                self.read_items(head, list_item_type.as_ref(), depth)?;
            } else if length < MAX_OBJECT_BYTES {
                self.buffer.fill(2 * length)?;
            } else {
                let message = size_limit::format_error();
                return Err(self.buffer.build_error(1, 1, message));
            }
        }
    }

    /// Reads the items of a list, then puts `head` back with one null item, so that serde_json validates the rest.
    fn read_items(&mut self, mut head: String, item_type: Option<&TypeMeta>, depth: usize) -> Result<(), Error> {
        self.buffer.start += head.len();
        let mut has_next = self.buffer.peek()? != Some(b']');
        while has_next {
            self.read_value(item_type, depth + 1)?;
            has_next = self.buffer.peek()? == Some(b',');
            self.buffer.start += usize::from(has_next);
        }
        head.push_str("null ");
        Ok(self.buffer.push_front(&head)?)
    }
}

/// Returns the text of a list before its first item, and the type of its items. `text` is a valid JSON prefix.
fn parse_list_head(text: &str, item_type: Option<&TypeMeta>) -> Option<(String, Option<TypeMeta>)> {
    fn next<T: DeserializeOwned>(unparsed: &mut &str) -> Option<T> {
        let mut values = Deserializer::from_str(unparsed).into_iter();
        let value = values.next()?.ok()?;
        *unparsed = unparsed[values.byte_offset()..].trim_ascii_start().strip_prefix([':', ','])?.trim_ascii_start();
        Some(value)
    }
    let head = |unparsed: &str| text[..text.len() - unparsed.len()].to_owned();
    let Some(mut unparsed) = text.trim_ascii_start().strip_prefix('{') else {
        return Some((head(text.trim_ascii_start().strip_prefix('[')?), item_type.cloned()));
    };
    while next::<String>(&mut unparsed)? != "items" {
        next::<IgnoredAny>(&mut unparsed)?;
    }
    let head = head(unparsed.strip_prefix('[')?);
    let type_meta: TypeMeta = serde_json::from_str(&format!("{head}]}}")).ok()?;
    type_meta.may_be_list().then(|| (head, type_meta.get_item_type()))
}

struct InputBuffer<'a> {
    input: &'a mut dyn BufRead,
    decoder: Decoder,
    text: String,
    /// The offset in `text` of the first unparsed byte.
    start: usize,
    has_ended: bool,
    /// The position in the input at which `text` starts.
    line: usize,
    column: isize,
}

impl InputBuffer<'_> {
    fn unparsed(&self) -> &str {
        &self.text[self.start..]
    }

    /// Skips whitespace and returns the next byte without consuming it.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            self.start = self.text.len() - self.unparsed().trim_ascii_start().len();
            if !self.unparsed().is_empty() || self.has_ended {
                return Ok(self.unparsed().bytes().next());
            }
            self.fill(BUFFER_BYTES)?;
        }
    }

    fn fill(&mut self, length: usize) -> io::Result<()> {
        self.drop_parsed();
        self.text.reserve_exact(length.saturating_sub(self.text.len()) + char::MAX_LEN_UTF8);
        while self.text.len() < length && !self.has_ended {
            let bytes = self.input.fill_buf()?;
            self.has_ended = bytes.is_empty();
            let (_, read, _) = self.decoder.decode_to_string(bytes, &mut self.text, self.has_ended);
            self.input.consume(read);
        }
        Ok(())
    }

    fn push_front(&mut self, text: &str) -> io::Result<()> {
        self.drop_parsed();
        self.column -= text.len() as isize;
        self.text.insert_str(0, &text.replace('\n', " "));
        self.fill(BUFFER_BYTES)
    }

    fn drop_parsed(&mut self) {
        let parsed = &self.text.as_bytes()[..self.start];
        self.line += memchr::memchr_iter(b'\n', parsed).count();
        self.column = match memchr::memrchr(b'\n', parsed) {
            Some(last) => (parsed.len() - last - 1) as isize,
            None => self.column + parsed.len() as isize,
        };
        self.text.drain(..std::mem::take(&mut self.start));
    }

    fn convert_error(&mut self, error: &serde_json::Error) -> Error {
        let (line, column, text) = (error.line(), error.column(), error.to_string());
        let message = text.trim_end_matches(&format!(" at line {line} column {column}"));
        let found = || self.unparsed().lines().nth(line.checked_sub(1)?)?.get(column.checked_sub(1)?..);
        let cause = match found() {
            _ if error.is_eof() => "the file is cut off: ",
            Some(found) if found.starts_with("//") || found.starts_with("/*") => "JSON may have no comments: ",
            _ => "",
        };
        self.build_error(line.max(1), column, format!("{cause}{message}"))
    }

    /// Builds an error. `line` and `column` are relative to the first unparsed byte.
    fn build_error(&mut self, line: usize, column: usize, message: String) -> Error {
        self.drop_parsed();
        let before = if line == 1 { self.column } else { 0 };
        Error::Json { message, line: self.line + line - 1, column: before + column as isize }
    }
}
