//! What fetch prints for people.

use super::Pair;
use crate::harness::*;

fn slow() -> Pair {
    let pair = Pair::new(&Snapshot::of_data(4, seeded(1, 2 * MIB)));
    pair.gateway.set_throttle(Some(2 * MIB));
    pair
}

#[test]
fn without_a_terminal_lines_are_plain_and_the_last_says_what_moved() {
    let pair = slow();
    let finished = run(snapgate(&["fetch", &pair.gateway.url]).arg(&pair.dest)).succeeded();

    let closing = finished.stdout.lines().last().unwrap();
    for part in ["snapshot_4", "2.0 MiB", "reused"] {
        assert!(closing.contains(part), "no {part:?} in {closing:?}");
    }
    assert!(!finished.stderr.contains(['\r', '\x1b']), "{finished:?}");
}

#[test]
fn a_long_copy_reports_its_rate_in_plain_lines() {
    let pair = slow();
    pair.gateway.set_throttle(Some(32 * KIB));
    let process = pair.spawn(&[]);
    wait_until("a progress line", || process.log().contains("/s"));
    assert_eq!(process.stdout(), "");
}

#[test]
fn a_terminal_gets_a_bar_with_rate_and_time_left() {
    let pair = slow();
    let script =
        r#"script -qec 'stty cols 120 rows 40; "$BINARY" fetch "$URL" snapshot' /dev/null"#;
    let finished = run(bash(script, &pair.node)
        .env("BINARY", env!("CARGO_BIN_EXE_snapgate"))
        .env("URL", &pair.gateway.url)
        .env("TERM", "xterm"));

    let screen = finished.succeeded().stdout;
    for part in ["\x1b[", "/s", "left"] {
        assert!(screen.contains(part), "no {part:?} in {screen:?}");
    }
}
