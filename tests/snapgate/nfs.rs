//! A store on NFS, which strace feigns by rewriting what `fstatfs` returns.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::*;

fn serve_on_nfs(root: &Path) -> Command {
    // `f_type` is the structure's first word.
    let magic = hex::encode(0x6969_usize.to_ne_bytes());
    let mut strace = Command::new("strace");
    // With -D the gateway is our child, so it ends with the test.
    strace.args(["-D", "-f", "-o", "/dev/null", "-e", "trace=fstatfs"]);
    strace.arg(format!("--inject=fstatfs:poke_exit=@arg2={magic}"));
    strace.args([env!("CARGO_BIN_EXE_snapgate"), "serve"]);
    strace.args(["--listen", "127.0.0.1:0"]).arg(root);
    strace
}

#[test]
fn store_beside_a_log_stops_serve_however_the_root_names_it() {
    if !crate::harness::machine_allows("strace -o /dev/null true") {
        return;
    }
    for marker in ["node/log/CURRENT", "node/log/log_meta"] {
        let tree = Scratch::new();
        let store = tree.join("node/snapshot");
        let snapshot = Snapshot::of_data(4, "x").publish(&store);
        tree.put(marker, "");
        for root in [&*tree, &store, &snapshot] {
            run(&mut serve_on_nfs(root)).failed(1, "NFS");
        }
        Gateway::serve(&tree, &[]).open();
    }
}

#[test]
fn backup_is_served_until_a_node_starts_beside_it() {
    if !crate::harness::machine_allows("strace -o /dev/null true") {
        return;
    }
    let tree = Scratch::new();
    Snapshot::of_data(4, "x").publish(&tree.join("snapshot"));
    let gateway = Gateway::start(&mut serve_on_nfs(&tree));
    assert_eq!(gateway.open().read("data"), b"x");

    tree.put("log/CURRENT", "");

    for refusal in [gateway.try_open(json!({})), gateway.get("/archive")] {
        assert!(refusal.problem(500, "EIO").contains("NFS"));
    }
}
