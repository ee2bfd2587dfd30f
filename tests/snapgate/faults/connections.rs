//! Several faults in one copy, at any step and any byte.

use super::transfer::Transfer;
use super::trial::Trial;
use crate::harness::*;

#[test]
fn cut_connections_never_spoil_a_copy() {
    strike("cuts", Fault::CutAt, "30s");
}

#[test]
fn stalled_connections_never_spoil_a_copy() {
    strike("stalls", Fault::StallAt, "900ms");
}

#[test]
fn flipped_bits_never_spoil_a_copy() {
    strike("flipped bits", Fault::FlipAt, "30s");
}

fn strike(kind: &'static str, fault_at: fn(usize) -> Fault, timeout: &str) {
    let trial = Trial::new();
    let steps = [
        (Route::List, 200),
        (Route::Open, 600),
        (Route::Meta, 100),
        (Route::Hashes, 512),
        (Route::Blocks, 64),
        (Route::Blocks, 256 * KIB),
        (Route::Blocks, MIB),
        (Route::Blocks, 2 * MIB),
    ];
    for round in trial.rounds(2) {
        let transfer = Transfer::for_round(&trial, round);
        let gateway = Gateway::serve(&transfer.source, &[]);
        let proxy = Proxy::to(&gateway.url);
        proxy.once(Route::Blocks, fault_at(trial.below(64)));
        for _ in 0..3 {
            let (route, reach) = steps[trial.below(steps.len())];
            proxy.once(route, fault_at(trial.below(reach)));
        }

        let fetched = transfer.fetch(&proxy.url, &["--timeout", timeout]).run();

        trial.add(kind, proxy.faults());
        transfer.assert_done_or_failed(&trial, &fetched, &proxy.url);
        transfer.assert_recovers(&gateway.url);
    }
    assert!(trial.counted(kind) > 0);
}
