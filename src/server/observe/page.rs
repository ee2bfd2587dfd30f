//! The status page at `/`. It is rendered here, where maud escapes every name; its script only
//! fetches it again and copies lines.

use std::{sync::Arc, time::Duration};

use axum::response::{IntoResponse, Response};
use bytesize::ByteSize;
use http::header;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::monitor::Monitor;
use crate::{
    api::Entry,
    reader::{Reader, ReaderId},
    server::survey::SeenSnapshot,
    text::{inert_lines, is_unprintable},
};

/// Rows in each table. The page is fetched again and again, so it must stay small.
const MAX_ROWS: usize = 200;

/// What the page must know of whoever asked for it.
pub struct Viewer<'a> {
    /// The path that they asked for, with any prefix.
    pub path: &'a str,
    /// The gateway's URL, and the credentials, for the commands that they may copy.
    pub base: &'a str,
    pub needs_token: bool,
    pub needs_certificate: bool,
    pub is_admin: bool,
}

pub fn render(monitor: &Monitor, viewer: &Viewer) -> Response {
    let nonce = ReaderId::random();
    let seen = monitor.survey.last();
    let readers = monitor.registry.all();
    let rate = monitor.registry.throttle.rate();
    let state = if monitor.is_draining() {
        "draining"
    } else if seen.is_none() {
        "the root cannot be read"
    } else {
        "serving"
    };
    let seen = seen.unwrap_or_default();
    // Links are relative, for a proxy's prefix. At `/prefix`, they must name that segment again.
    let here = match viewer.path.rsplit_once('/') {
        Some((_, "")) | None => String::new(),
        Some((_, segment)) => format!("./{segment}/"),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "snapgate" }
                link rel="icon" href="data:,";
                style nonce=(nonce) { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "snapgate" }
                    span #state .live .bad[state != "serving"] { (state) }
                    // A browser cannot present the token to any other route.
                    @if !viewer.needs_token {
                        nav { a href={ (here) "metrics" } { "metrics" } " " a href={ (here) "openapi.yaml" } { "API" } }
                    }
                }
                section #traffic .live {
                    dl {
                        div { dt { "Sending" } dd { (ByteSize(monitor.throughput.latest())) "/s" } }
                        div { dt { "Throttle" } dd { (rate) } }
                        div { dt { "Readers" } dd { (readers.len()) } }
                        div { dt { "Deleted but pinned" } dd { (ByteSize(monitor.registry.deleted_bytes())) } }
                    }
                    (monitor.throughput.plot(rate))
                }
                section #snapshots .live { h2 { "Snapshots" } (snapshots(&seen)) }
                section #readers .live { h2 { "Readers" } (reader_table(&readers, viewer.is_admin)) }
                section #commands .live { h2 { "Copy a snapshot" } (commands(viewer, &seen)) }
                script nonce=(nonce) { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
         connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    );
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8".into()),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::CACHE_CONTROL, "no-store".into()),
    ];
    // maud escapes markup, but a direction character in a name would still reorder its row.
    (headers, inert_lines(&page.into_string())).into_response()
}

fn table(columns: &[&str], rows: impl ExactSizeIterator<Item = Markup>, if_empty: &str) -> Markup {
    let count = rows.len();
    html! {
        @if count == 0 {
            p .quiet { (if_empty) }
        } @else {
            table {
                thead { tr { @for column in columns { th { (column) } } } }
                tbody { @for row in rows.take(MAX_ROWS) { tr { (row) } } }
            }
            @if count > MAX_ROWS { p .quiet { "And " (count - MAX_ROWS) " more." } }
        }
    }
}

fn snapshots(seen: &[SeenSnapshot]) -> Markup {
    let row = |seen: &SeenSnapshot| {
        html! {
            td { code { (seen.entry.store()) } }
            @match &seen.entry {
                Entry::Broken { error, .. } => td .bad colspan="5" { (error) },
                Entry::Whole(snapshot) => {
                    td { (snapshot.last_included_index) }
                    td { (snapshot.last_included_term) }
                    td { (ByteSize(snapshot.size.unwrap_or(0))) }
                    td { (roughly(seen.age().unwrap_or_default())) }
                    td .files {
                        @for name in &seen.first_files { code { (name) } " " }
                        @let more = seen.files - seen.first_files.len();
                        @if more > 0 { span .quiet { "and " (more) " more" } }
                    }
                }
            }
        }
    };
    table(
        &["Store", "Index", "Term", "Size", "Age", "Files"],
        seen.iter().map(row),
        "No snapshot yet.",
    )
}

/// Who else is copying is the admin's business.
fn reader_table(readers: &[Arc<Reader>], is_admin: bool) -> Markup {
    let row = |reader: &Arc<Reader>| {
        let (sent, size) = (reader.bytes_sent(), reader.summary.size());
        html! {
            td { code { (reader.id.prefix()) } }
            td { @if is_admin { (reader.client) } @else { span .quiet { "hidden" } } }
            td { code { (reader.summary.store.join(&reader.summary.directory)) } }
            td { progress max=(size.max(1)) value=(sent) {} " " (ByteSize(sent)) " of " (ByteSize(size)) }
            td { (roughly(reader.age())) }
            td { @if reader.transfers() > 0 { "sending" } @else { "idle " (roughly(reader.idle())) } }
        }
    };
    table(
        &["Id", "Client", "Snapshot", "Sent", "Age", "State"],
        readers.iter().map(row),
        "None open.",
    )
}

fn commands(viewer: &Viewer, seen: &[SeenSnapshot]) -> Markup {
    let base = viewer.base;
    let quote = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    // A control character would act on the terminal that the line is pasted into.
    let mut stores = seen
        .iter()
        .filter_map(SeenSnapshot::whole)
        .map(|snapshot| snapshot.store.as_str());
    let store = stores
        .find(|store| !store.contains(is_unprintable))
        .unwrap_or(".");
    let query = serde_urlencoded::to_string([("store", store)]).unwrap_or_default();
    let (mut curl, mut fetch) = (
        "curl -fsS".to_owned(),
        format!("snapgate fetch {} snapshot", quote(base)),
    );
    if viewer.needs_token {
        curl += r#" -H "Authorization: Bearer $(cat token)""#;
        fetch += " --token-file token";
    }
    if viewer.needs_certificate {
        curl += " --cert client.pem --key client.key";
        fetch += " --tls-cert client.pem --tls-key client.key";
    }
    let lines = [
        format!("{curl} {}", quote(&format!("{base}/snapshots"))),
        format!(
            "{curl} -o snapshot.tar {}",
            quote(&format!("{base}/archive?{query}"))
        ),
        format!("{fetch} --store={}", quote(store)),
    ];
    html! { @for line in lines { p .command { code { (line) } button type="button" { "Copy" } } } }
}

fn roughly(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
