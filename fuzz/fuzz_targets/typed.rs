//! What people type: names, reader ids, peers, rates, times, URLs and tickets.

#![no_main]

use std::{
    path::{Component, Path},
    str::FromStr,
};

use snapgate::{
    fuzzing::{
        DirName, FileName, Moment, Peer, Ports, ReaderId, StoreName, Ticket, address,
        parse_base_url, parse_period, parse_time,
    },
    throttle::Rate,
};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    names(&text);
    peer(&text);
    rate(&text);
    time(&text);
    url(&text);
    parses_back::<Moment>(&text);
    parses_back::<Ticket>(&text);
});

fn parses_back<T: FromStr + ToString + PartialEq>(text: &str) {
    if let Ok(parsed) = text.parse::<T>() {
        assert!(parsed.to_string().parse().ok() == Some(parsed));
    }
}

fn stays_inside(name: &str) -> bool {
    let mut parts = Path::new(name).components();
    !name.contains('\0') && parts.all(|part| matches!(part, Component::Normal(_)))
}

fn names(text: &str) {
    if let Ok(file) = text.parse::<FileName>() {
        assert!(!file.as_str().is_empty() && stays_inside(file.as_str()));
        assert_eq!(file.as_str().parse(), Ok(file));
    }
    if let Ok(store) = text.parse::<StoreName>() {
        assert!(store.is_root() || stays_inside(store.as_str()));
        let ports = Ports::find(&[&store], &[], &[8181].into());
        if let Ok(names) = ports.names_for(9000) {
            let masked = |name: &StoreName| name.as_str().replace(char::is_numeric, "");
            assert_eq!(masked(&names[&store]), masked(&store));
        }
        assert_eq!(store.as_str().parse(), Ok(store));
    }
    if let Ok(directory) = text.parse::<DirName>() {
        assert!(stays_inside(text) && !text.contains('/'));
        assert_eq!(directory.as_str(), text);
        assert!(text.ends_with(&directory.index().to_string()));
    }
    if let Ok(id) = text.parse::<ReaderId>() {
        assert!(id.to_string().eq_ignore_ascii_case(text));
    }
}

fn peer(text: &str) {
    assert!(text.starts_with(address(text)));
    if let Ok(peer) = text.parse::<Peer>() {
        let written = peer.to_string();
        let (host, port) = address(&written).rsplit_once(':').unwrap();
        assert!(!host.is_empty() && port.parse::<u16>().is_ok());
        assert!(peer.is(&peer) && peer.may_have_slot_of(&peer));
        assert_eq!(written.parse(), Ok(peer));
    }
}

fn rate(text: &str) {
    let Ok(rate) = text.parse::<Rate>() else {
        return;
    };
    let Some(bytes) = rate.bytes_per_second() else {
        // No amount is mistaken for "off".
        return assert!(!text.contains(|c| matches!(c, '1'..='9')));
    };
    assert_eq!(bytes.to_string().parse(), Ok(rate));
    // A rate is shown to one decimal place.
    let shown: Rate = rate.to_string().parse().unwrap();
    assert!(shown.bytes_per_second().unwrap().abs_diff(bytes) <= bytes / 19);
}

fn time(text: &str) {
    let time = parse_time(text).ok();
    assert!(time.is_none_or(|time| time.as_secs() <= u32::MAX.into()));
    assert_eq!(parse_period(text).ok(), time.filter(|time| !time.is_zero()));
}

fn url(text: &str) {
    if let Ok(url) = parse_base_url(text) {
        assert!(matches!(url.scheme(), "http" | "https") && url.has_host());
        assert!(!url.authority().contains('@') && !url.as_str().contains(['?', '#']));
        assert_eq!(parse_base_url(url.as_str()), Ok(url));
    }
}
