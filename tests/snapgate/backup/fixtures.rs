//! Backups that each version of the format has made. Every release must verify, continue and
//! restore all of them, so a fixture is never changed or removed.

use super::*;

/// With whether it has records.
const FIXTURES: [(&str, bool); 2] = [("backups/plain", false), ("backups/version-1", true)];
const STORES: [(&str, &str); 3] = [
    ("counter/snapshot", "counter/snapshot_1"),
    ("rheakv/snapshot", "rheakv/snapshot_2"),
    ("rich/snapshot", "rich/snapshot_42"),
];

#[test]
fn each_is_verified() {
    for (name, has_records) in FIXTURES {
        let verified = verify(&fixture(name), &[]).succeeded().json();
        assert_eq!(
            verified["snapshots"].as_array().unwrap().len(),
            STORES.len()
        );
        assert_eq!(verified["checked"], has_records);
        assert_eq!(verified["stores_checked"], has_records);
    }
}

#[test]
fn each_is_restored() {
    for (name, has_records) in FIXTURES {
        let (node, ticket) = (Scratch::new(), ticket(&fixture(name), &["--peers=x:1,y:1"]));
        let mut flags = vec![&*ticket];
        flags.extend((!has_records).then_some("--raft-meta=raft_meta"));

        restore(&fixture(name), &node, &flags).succeeded();

        for (store, original) in STORES {
            let [mut restored, mut original] =
                [node.join(store).join(RESTORED), fixture(original)].map(|it| read_tree(&it));
            assert_ne!(
                restored.remove(Path::new(META)),
                original.remove(Path::new(META))
            );
            assert!(restored == original, "{name} {store}");
            assert!(node.join(store).join("../raft_meta/raft_meta").is_file());
        }
    }
}

#[test]
fn each_is_continued() {
    for (name, _) in FIXTURES {
        let site = Site::of(&[]);
        Snapshot::copy(&fixture(name), &site.backup);
        Snapshot::copy(&fixture("backups/plain"), &site.source);

        let stores = site.fetch(&[]).stores(0);

        assert!(
            stores.iter().all(|it| it["status"] == "up_to_date"),
            "{stores:?}"
        );
        assert_eq!(
            verify(&site.backup, &["--max-age=1h"]).succeeded().json()["checked"],
            true
        );

        let peer = site.gateway.snapshots()[0]["peers"][0].take();
        site.take(
            "counter",
            &state(2).with_peers(&[peer.as_str().unwrap()]),
            HOUR_0,
        );
        assert_eq!(
            site.fetch(&["--keep=1"]).stores(0)[0]["status"],
            "installed"
        );
        assert_eq!(site.held("counter"), [2]);
        verify(&site.backup, &[]).succeeded();
    }
}
