//! Fuzzes the parser that the environment variable `PARSER` names.
#![no_main]

use cluster::{Cluster, Kind, Quantity, Selector};
use ingest::protobuf::{List, Watch};
use std::sync::LazyLock;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match PARSER.as_str() {
        "quantity" => assert!(text.parse::<Quantity>().map_or(true, |quantity| quantity.units() >= 0 && quantity.millis() >= quantity.units())),
        "duration" => drop(cluster::duration::parse(&text)),
        "selector" => {
            if let Ok(selector) = text.parse::<Selector>() {
                assert_eq!(selector.to_string().parse(), Ok(selector));
            }
        }
        "protobuf" => {
            let Some((&choice, bytes)) = bytes.split_first() else { return };
            let kind = Kind::ALL[usize::from(choice) % Kind::ALL.len()];
            let (mut list, mut watch) = (List::new_exporter(kind), Watch::new(kind));
            let _ = bytes.chunks(1 + usize::from(choice)).try_for_each(|chunk| list.feed(chunk, drop));
            let _ = watch.feed(bytes, &mut String::new(), drop);
        }
        "policy" => drop(policy::parse("fuzz", &text)),
        "snapshot" => {
            // Only a list larger than the JSON buffer is parsed item by item, so expand the byte 0x7f into that much
            // whitespace.
            let padded = bytes.splitn(3, |&byte| byte == b'\x7f').collect::<Vec<_>>().join(&[b' '; 260 << 10][..]);
            drop(ingest::snapshot::read("fuzz", &mut &*padded, &mut Cluster::default()));
        }
        _ => panic!("set PARSER to quantity, duration, selector, protobuf, policy or snapshot"),
    }
});
