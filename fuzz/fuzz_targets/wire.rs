//! What one side reads from the other: conditional headers, frame headers and JSON.

#![no_main]

use axum::body::Body;
use http::{HeaderValue, Request, header};
use serde::{Serialize, de::DeserializeOwned};
use snapgate::fuzzing::{
    Block, BlockSize, BlocksRequest, Encoding, FrameHeader, Listing, Manifest, OpenRequest,
    Resource,
};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for size in [0, 1000, u64::MAX] {
        conditional(data, size);
    }
    if let Some(bytes) = data.first_chunk() {
        frame(*bytes);
    }
    json::<Listing>(data);
    json::<OpenRequest>(data);
    json::<BlocksRequest>(data);
    if let Ok(manifest) = serde_json::from_slice(data) {
        harmless(manifest);
    }
});

/// The input's first lines are the values of the four headers. An empty line sends none.
fn conditional(data: &[u8], size: u64) {
    use header::{IF_MATCH, IF_NONE_MATCH, IF_RANGE, RANGE};

    let (mut request, ()) = Request::new(()).into_parts();
    let names = [RANGE, IF_RANGE, IF_MATCH, IF_NONE_MATCH];
    for (name, line) in names.into_iter().zip(data.split(|byte| *byte == b'\n')) {
        let value = HeaderValue::from_bytes(line).ok();
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            request.headers.insert(name, value);
        }
    }
    let etag = HeaderValue::from_static("\"v\"");
    let resource = Resource {
        size,
        etag: etag.clone(),
        content_type: "text/plain",
    };
    let mut sent = None;
    let answer = resource.respond(&request, 0..size, |range| {
        sent = Some(range);
        Body::empty()
    });

    let asked = |name| request.headers.get(name);
    let told = |name| answer.headers()[&name].to_str().unwrap();
    let range_applies = asked(RANGE).is_some() && asked(IF_RANGE).is_none_or(|tag| *tag == etag);
    match (answer.status().as_u16(), sent) {
        (200, Some(sent)) => assert_eq!(sent, 0..size),
        (206, Some(sent)) => {
            assert!(range_applies && sent.start < sent.end && sent.end <= size);
            let expected = format!("bytes {}-{}/{size}", sent.start, sent.end - 1);
            assert_eq!(told(header::CONTENT_RANGE), expected);
            let length = sent.end - sent.start;
            assert_eq!(told(header::CONTENT_LENGTH), length.to_string());
        }
        (304, None) => assert!(asked(IF_NONE_MATCH).is_some()),
        (412, None) => assert!(asked(IF_MATCH).is_some_and(|tag| *tag != etag)),
        (416, None) => {
            assert!(range_applies);
            assert_eq!(told(header::CONTENT_RANGE), format!("bytes */{size}"));
        }
        other => panic!("{other:?}"),
    }
}

/// A header fits at most one block, and never announces more than that block holds.
fn frame(bytes: [u8; FrameHeader::LENGTH]) {
    let mut fitting = 0;
    for block in Block::covering(0, 20_000, 0..20_000, BlockSize::Slice) {
        let Some(header) = FrameHeader::decode(bytes, block) else {
            continue;
        };
        fitting += 1;
        assert_eq!(header.encode(block), bytes);
        assert!(header.payload as u64 <= block.length());
        let is_whole = header.payload as u64 == block.length();
        assert_eq!(header.encoding == Encoding::Raw, is_whole);
    }
    assert!(fitting <= 1);
}

/// Whatever is accepted survives being written and read again.
fn json<T: Serialize + DeserializeOwned>(data: &[u8]) -> Option<T> {
    let value: T = serde_json::from_slice(data).ok()?;
    let written = serde_json::to_string(&value).unwrap();
    let again: T = serde_json::from_str(&written).unwrap();
    assert_eq!(serde_json::to_string(&again).unwrap(), written);
    Some(value)
}

/// No manifest names a path outside the destination, or more than permission bits.
fn harmless(manifest: Manifest) {
    let (snapshot, files) = (manifest.snapshot, manifest.files);
    assert!(snapshot.voters().count() <= snapshot.members().count());
    let directory = snapshot.store.join(&snapshot.directory);
    for file in files.iter().flatten() {
        let path = format!("{directory}/{}", file.name);
        assert!(path.split('/').all(|part| !matches!(part, "" | "." | "..")));
        assert!(file.mode.is_none_or(|mode| mode.0 <= 0o777));
    }
    if let Some(on_disk) = snapshot.on_disk {
        assert!(on_disk.directory_mode.0 | on_disk.meta_mode.0 <= 0o777);
    }
}
