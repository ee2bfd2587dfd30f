//! Logs are read by more people than may read a snapshot.

use super::*;

#[test]
fn gateway_shows_no_token_and_only_a_prefix_of_a_reader_id() {
    let site = Site::new(&["token-file"]);
    let gateway = &site.gateway;
    let call = |method, path: &str| gateway.call(method, path).bearer(TOKEN).send();
    let reader = Reader::from(call("POST", "/readers"));
    let id = reader.field("id");

    call("GET", &format!("/files/{id}/absent")).expect(404);
    let wrong = reader.file("GET", "data").bearer("wrong-secret").send();
    let mut shown = wrong.expect(401).text() + &call("GET", "/").text();
    shown += &call("GET", "/metrics").text();
    fs::write(site.original.join("data"), "changed").unwrap();
    call("GET", &format!("/files/{id}/data")).expect(409);
    call("DELETE", &format!("/readers/{id}"));
    site.server
        .swap(&[("token-file", "bad-secret\nof two lines")]);
    wait_until("the ending and the bad token are logged", || {
        let log = gateway.process.log();
        log.contains("reader ended") && log.contains("keeping the old")
    });

    shown += &gateway.process.log();
    assert!(shown.contains(&id[..8]), "{shown}");
    for secret in [TOKEN, "wrong-secret", "bad-secret", &id[..9]] {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
    }
}

#[test]
fn fetch_shows_no_token_or_reader_id_when_it_fails() {
    let site = Site::new(&["token-file"]);
    let id = "0123456789abcdef0123456789abcdef";
    for fault in [None, Some(Fault::HangUp)] {
        // The gateway knows no such reader, so either its refusal or the cut is reported.
        let proxy = Proxy::to(&site.gateway.url);
        proxy.always(Route::Open, Fault::rewrite(move |it| it["id"] = id.into()));
        fault
            .into_iter()
            .for_each(|it| proxy.always(Route::Meta, it));
        let dest = Scratch::new();
        let mut fetch = site.client.fetch(&proxy.url, &dest, &["token-file"]);
        fetch.0.args(["--timeout", "1s"]);
        let failed = fetch.run();
        failed.failed(&proxy.url);
        let shown = failed.0.stdout + &failed.0.stderr;
        assert!(!shown.contains(TOKEN) && !shown.contains(id), "{shown}");
    }

    site.client.swap(&[("token-file", "wrong-secret")]);
    let refused = site.assert_fetch_fails(&["token-file"], "refused the credentials");
    assert!(!format!("{refused:?}").contains("wrong-secret"));
}
