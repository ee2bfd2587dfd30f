//! Meta files: parsing, printing, rewriting, and recognising applications' checksums.

#![no_main]

use std::collections::HashSet;

use snapgate::fuzzing::{FileName, LogId, META_FILE, Meta, address};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check(data.to_vec());
    // Most mutations break a length prefix, so the input is also tried as a bare message.
    check([&(data.len() as u32).to_be_bytes(), data].concat());
});

fn check(framed: Vec<u8>) {
    let meta = match Meta::parse(framed.clone().into()) {
        Ok(meta) => meta,
        Err(refusal) => return assert!(!refusal.to_string().contains('\n')),
    };
    assert_eq!(meta.framed, framed);
    assert!(meta.everyone().all(|peer| peer.starts_with(address(peer))));
    files(&meta);
    text(&meta);
    rewriting(&meta);
}

fn files(meta: &Meta) {
    let mut seen = HashSet::from([META_FILE]);
    for listed in &meta.files {
        let name = listed.name.as_str();
        assert!(seen.insert(name), "{name:?} is listed twice");
        assert_eq!(name.parse::<FileName>().unwrap(), listed.name);
        if listed.recorded_crc().is_some() {
            let rheakv = name == "kv.zip" && listed.checksum.is_some();
            assert!(rheakv || name.ends_with(".zip") && listed.user_meta.is_some());
        }
    }
}

/// No value can forge a line, or reach a terminal unescaped.
fn text(meta: &Meta) {
    let text = meta.to_text();
    assert!(text.bytes().all(|byte| matches!(byte, b'\n' | b' '..=b'~')));
    let lines = |end| text.lines().filter(|line| line.ends_with(end)).count();
    assert_eq!(lines('{'), lines('}'));
    let header = text.lines().take_while(|line| *line != "}");
    assert_eq!(header.count(), 3 + meta.everyone().count());
}

fn rewriting(meta: &Meta) {
    let same = meta.rewrite(meta.log_id, None).unwrap();
    assert_eq!(same.to_text(), meta.to_text());
    assert_eq!(same.rewrite(meta.log_id, None).unwrap().framed, same.framed);

    let voters = ["a:1".to_owned(), "b:2".to_owned()];
    let id = LogId {
        term: 1,
        index: 1 << 40,
    };
    let restored = meta.rewrite(id, Some(&voters)).unwrap();
    assert_eq!(restored.format, meta.format);
    assert_eq!(restored.log_id, id);
    assert_eq!(restored.members.peers, voters);
    assert_eq!(restored.everyone().count(), voters.len());
    assert_eq!(format!("{:?}", restored.files), format!("{:?}", meta.files));
}
