//! Lists and watches that are split, truncated or corrupted. The binary's tests decode real ones.

use cluster::{Keyed, Kind};
use descheduler_ingest::protobuf::{Change, Error, List, Watch};
use prost::encoding::encode_varint;

fn encode_field(tag: u8, body: &[u8]) -> Vec<u8> {
    let mut bytes = vec![tag << 3 | 2];
    encode_varint(body.len() as u64, &mut bytes);
    [&bytes, body].concat()
}

fn encode_pod(name: &str, phase: &str) -> Vec<u8> {
    [encode_field(1, &encode_field(1, name.as_bytes())), encode_field(3, &encode_field(1, phase.as_bytes()))].concat()
}

fn encode_envelope(body: &[u8]) -> Vec<u8> {
    [b"k8s\0", &encode_field(1, b"")[..], &encode_field(2, body)].concat()
}

fn encode_list() -> Vec<u8> {
    encode_envelope(
        &[
            encode_field(1, &encode_field(2, b"42")),
            encode_field(2, &encode_pod("a", "Running")),
            encode_field(2, &encode_pod("b", "Dancing")),
        ]
        .concat(),
    )
}

fn format_change(change: Change) -> String {
    match change {
        Change::Apply(object) => format!("+{}", object.key().name),
        Change::Export(json) => String::from_utf8(json).unwrap(),
        Change::Remove(key) => format!("-{}", key.name),
        Change::Unreadable { key, .. } => format!("?{}", key.name),
    }
}

fn read_list(bytes: &[u8], chunk_size: usize) -> Result<(String, String), Error> {
    let (mut list, mut changes) = (List::new(Kind::Pod), String::new());
    bytes.chunks(chunk_size).try_for_each(|chunk| list.feed(chunk, |change| changes += &format_change(change)))?;
    Ok((changes, list.finish()?))
}

#[test]
fn a_list_decodes_in_chunks_of_any_size_and_continues_after_an_invalid_object() {
    for chunk_size in 1..=encode_list().len() {
        assert_eq!(read_list(&encode_list(), chunk_size).unwrap(), ("+a?b".to_owned(), "42".to_owned()));
    }
}

#[test]
fn a_truncated_list_is_an_error() {
    for length in 0..encode_list().len() {
        assert!(matches!(read_list(&encode_list()[..length], 7), Err(Error::Truncated)), "{length}");
    }
}

#[test]
fn a_watch_decodes_in_chunks_of_any_size() {
    let encode_event = |kind: &str| {
        let frame = [
            encode_field(1, kind.as_bytes()),
            encode_field(2, &encode_field(1, &encode_envelope(&encode_pod("a", "Running")))),
        ]
        .concat();
        [&(frame.len() as u32).to_be_bytes()[..], &frame].concat()
    };
    let bytes = ["ADDED", "BOOKMARK", "DELETED"].map(encode_event).concat();
    for chunk_size in 1..=bytes.len() {
        let (mut watch, mut changes) = (Watch::new(Kind::Pod), String::new());
        for chunk in bytes.chunks(chunk_size) {
            watch.feed(chunk, &mut String::new(), |change| changes += &format_change(change)).unwrap();
        }
        assert_eq!(changes, "+a-a");
    }
}

#[test]
fn an_oversized_frame_is_rejected_before_its_body_arrives() {
    let huge = [0x12, 0xff, 0xff, 0xff, 0xff, 0x7f];
    assert!(matches!(read_list(&[b"k8s\0", &huge[..], &huge].concat(), 99), Err(Error::TooLarge(_))));
    assert!(matches!(Watch::new(Kind::Pod).feed(&[0xff; 4], &mut String::new(), drop), Err(Error::TooLarge(_))));
}

#[test]
fn corrupted_bytes_never_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut error_count = 0;
    for _ in 0..20_000 {
        let mut bytes = encode_list();
        for _ in 0..rng.usize(1..4) {
            bytes[rng.usize(..encode_list().len())] = rng.u8(..);
        }
        if read_list(&bytes, rng.usize(1..40)).is_err() {
            error_count += 1;
        }
    }
    assert!(error_count > 10_000);
}
