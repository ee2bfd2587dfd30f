//! The table of routes, and the middleware that every request passes on its way to one.
//!
//! A handler extracts, calls the registry and answers. Each group of routes has a file, and is
//! given only the state that it uses.

mod admin;
mod archive;
mod blocks;
mod bundle;
mod conditional;
mod context;
mod extract;
mod files;
mod monitoring;
mod readers;
mod snapshots;

use std::{any::Any, sync::Arc};

use axum::{
    Router,
    extract::{MatchedPath, Request},
    response::{IntoResponse, Response},
    routing::{MethodRouter, delete, get, post},
};
#[cfg(fuzzing)]
pub use conditional::Resource;
pub use context::ReaderContext;
use http::{HeaderName, HeaderValue, StatusCode, header};
pub use readers::prepare_manifest;
use tower::{ServiceBuilder, util::MapRequest};
use tower_http::{
    catch_panic::CatchPanicLayer,
    sensitive_headers::{SetSensitiveRequestHeadersLayer, SetSensitiveResponseHeadersLayer},
    set_header::SetResponseHeaderLayer,
    trace::TraceLayer,
    validate_request::ValidateRequestHeaderLayer,
};

use super::{
    access::{Access, AccessGuard},
    error::Error,
    observe::{CountLayer, Monitor},
};
use crate::{
    api::Code,
    throttle::{Share, ThrottleLayer},
};

const OPENAPI: &str = include_str!("../../../openapi.yaml");
const X_ACCEL_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");

type Table = Vec<(&'static str, MethodRouter)>;

pub fn router(readers: ReaderContext, access: &Arc<Access>, monitor: &Arc<Monitor>) -> Router {
    with_middleware(table(readers, access, monitor), access, monitor)
}

/// For the jar: the routes that take a reader's id, and no other.
pub fn readers_only(readers: ReaderContext) -> Router {
    let middleware = ServiceBuilder::new()
        .layer(CatchPanicLayer::custom(panic_response))
        .layer(ThrottleLayer);
    routed(reader_table(&Arc::new(readers)))
        .layer(middleware)
        .with_state(())
}

/// Each of these answers only to whoever knows a reader's id.
fn reader_table(readers: &Arc<ReaderContext>) -> Table {
    let reading = |route: MethodRouter<_>| route.with_state(readers.clone());
    vec![
        (
            "/readers/{id}",
            reading(get(readers::describe).delete(readers::release)),
        ),
        ("/readers/{id}/meta", reading(get(readers::meta))),
        ("/readers/{id}/checksums", reading(get(blocks::checksums))),
        ("/readers/{id}/hashes", reading(post(blocks::hashes))),
        ("/readers/{id}/sums", reading(post(blocks::sums))),
        ("/readers/{id}/blocks", reading(post(blocks::blocks))),
        ("/readers/{id}/archive", reading(get(archive::of_reader))),
        ("/files/{id}", reading(delete(readers::release))),
        ("/files/{id}/{*name}", reading(get(files::read))),
    ]
}

fn table(readers: ReaderContext, access: &Arc<Access>, monitor: &Arc<Monitor>) -> Table {
    let admin = Arc::new(admin::AdminContext {
        access: access.clone(),
        registry: readers.registry.clone(),
    });
    let listings = Arc::new(snapshots::Listings::new(
        monitor.survey.clone(),
        readers.registry.disk.clone(),
    ));
    let page = Arc::new(monitoring::PageContext {
        monitor: monitor.clone(),
        access: access.clone(),
        advertise: readers.advertise.clone(),
    });
    let readers = Arc::new(readers);
    let reading = |route: MethodRouter<_>| route.with_state(readers.clone());
    // It holds the reader's whole id, which an embedding application's log must not show.
    let hide_location = SetSensitiveResponseHeadersLayer::new([header::LOCATION]);
    let open = reading(post(readers::open)).route_layer(hide_location);
    let openapi =
        async |_: extract::Params| ([(header::CONTENT_TYPE, "application/yaml")], OPENAPI);
    let mut table = vec![
        ("/snapshots", get(snapshots::list).with_state(listings)),
        (
            "/readers",
            get(admin::readers).with_state(admin.clone()).merge(open),
        ),
        ("/bundle", reading(post(bundle::download))),
        ("/archive", reading(get(archive::of_store))),
        (
            "/throttle",
            get(admin::throttle)
                .put(admin::set_throttle)
                .with_state(admin),
        ),
        ("/healthz", get(monitoring::healthz)),
        (
            "/readyz",
            get(monitoring::readyz).with_state(monitor.clone()),
        ),
        (
            "/metrics",
            get(monitoring::metrics).with_state(monitor.clone()),
        ),
        ("/openapi.yaml", get(openapi)),
        ("/", get(monitoring::page).with_state(page)),
    ];
    table.extend(reader_table(&readers));
    table
}

/// `Router::layer` covers only the routes that are there already, so none may be added afterwards.
fn with_middleware(table: Table, access: &Arc<Access>, monitor: &Monitor) -> Router {
    let trace = TraceLayer::new_for_http()
        .make_span_with(request_span)
        .on_request(())
        .on_body_chunk(())
        .on_eos(())
        // It would log every 503 as an error. Real failures are logged where they become a
        // response.
        .on_failure(());
    let patterns = table.iter().map(|(pattern, _)| *pattern);
    // Outermost first, so that panics and the guard's refusals are counted. It is one layer to
    // axum, which boxes each that it is given for every request.
    let middleware = ServiceBuilder::new()
        .layer(SetSensitiveRequestHeadersLayer::new([
            header::AUTHORIZATION,
        ]))
        .layer(trace)
        .layer(CountLayer::new(&monitor.requests, patterns))
        .layer(CatchPanicLayer::custom(panic_response))
        .layer(ThrottleLayer)
        .layer(SetResponseHeaderLayer::overriding(
            X_ACCEL_BUFFERING,
            no_proxy_buffering,
        ))
        .layer(ValidateRequestHeaderLayer::custom(AccessGuard(
            access.clone(),
        )));

    // Without the state, axum builds a stateless handler's service anew for each request.
    routed(table).layer(middleware).with_state(())
}

fn routed(table: Table) -> Router {
    let mut router = Router::new();
    for (pattern, methods) in table {
        router = router.route(pattern, methods);
    }
    router
        .fallback(async || Error::new(Code::ENoEnt, "there is no such route; see /openapi.yaml"))
        .method_not_allowed_fallback(async || {
            let detail = "this route takes only the methods in the Allow header";
            Error::request(StatusCode::METHOD_NOT_ALLOWED, detail)
        })
}

/// For an embedding application's subscriber; `serve` logs nothing at the debug level. It names
/// the route and not the path, since a whole reader id is enough to read a snapshot.
fn request_span(request: &Request) -> tracing::Span {
    tracing::debug_span!(
        "request",
        method = %request.method(),
        route = request.extensions().get().map(MatchedPath::as_str),
    )
}

/// The panic's own message has gone to the log, and is not for the client.
fn panic_response(_: Box<dyn Any + Send>) -> Response {
    Error::new(Code::EIo, "the gateway panicked; its log says where").into_response()
}

/// nginx would hold a slow download back until its buffer is full, and spool a fast one to a disk
/// that may be the node's. Downloads are the responses that are paced.
fn no_proxy_buffering(response: &Response) -> Option<HeaderValue> {
    let share = response.extensions().get::<Share>();
    share.map(|_| const { HeaderValue::from_static("no") })
}

/// The router in a form that another application can nest. `nest` would drop its fallback, so every
/// path is routed to it whole.
pub fn mountable(router: Router) -> Router {
    let service = MapRequest::new(router, |mut request: Request| {
        // axum would put the outer route before ours, and metrics would not know the pattern.
        request.extensions_mut().remove::<MatchedPath>();
        request
    });
    Router::new()
        .route_service("/", service.clone())
        .route_service("/{*rest}", service)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use axum::body::Body;
    use http::{Version, request::Builder};
    use parking_lot::Mutex;
    use serde_json::Value;
    use tower::ServiceExt;

    use super::*;
    use crate::{
        digest::HashCache,
        server::{Gateway, Settings, observe::metrics, survey::Survey},
        store::Root,
    };

    /// A gateway on loopback with no credentials, and a monitor for routers that tests build.
    fn gateway() -> (Gateway, Arc<Monitor>, ReaderContext, tempfile::TempDir) {
        let directory = tempfile::tempdir().unwrap();
        let address = ([127, 0, 0, 1], 0).into();
        let gateway = Gateway::new(directory.path(), address, Settings::default()).unwrap();
        let root = Arc::new(Root::new(directory.path()).unwrap());
        let (registry, survey) = (gateway.registry.clone(), Survey::new(root.clone()));
        let monitor = Arc::new(Monitor::new(registry.clone(), Arc::new(survey)));
        let readers = ReaderContext {
            root: Some(root),
            registry,
            hashes: Arc::new(HashCache::new()),
            advertise: None,
        };
        (gateway, monitor, readers, directory)
    }

    fn local(method: &str, path: &str) -> Builder {
        Request::builder()
            .method(method)
            .uri(path)
            .header("host", "localhost")
    }

    async fn send(router: &Router, request: Builder) -> Response {
        router
            .clone()
            .oneshot(request.body(Body::empty()).unwrap())
            .await
            .unwrap()
    }

    #[tokio::test]
    async fn a_new_route_is_guarded_and_its_refusals_and_panics_are_counted() {
        async fn broken() {
            panic!("on purpose");
        }
        let (gateway, monitor, ..) = gateway();
        let router = with_middleware(vec![("/new", get(broken))], &gateway.access, &monitor);

        let refused = send(&router, local("GET", "/new").header("via", "a proxy")).await;
        let panicked = send(&router, local("GET", "/new")).await;

        assert_eq!(refused.status(), 403);
        assert_eq!(panicked.status(), 500);
        assert_eq!(
            panicked.headers()["content-type"],
            "application/problem+json"
        );
        let metrics = metrics::render(&monitor);
        for status in [403, 500] {
            let series = format!(r#"requests_total{{route="/new",status="{status}"}} 1"#);
            assert!(metrics.contains(&series), "{metrics}");
        }
    }

    #[tokio::test]
    async fn a_nested_router_wants_a_host_and_counts_routes_without_its_prefix() {
        let (gateway, .., _directory) = gateway();
        for app in [
            Router::new().nest("/in", gateway.router()),
            Router::new().nest_service("/in", gateway.router()),
        ] {
            assert_eq!(
                send(&app, Request::get("/in/snapshots")).await.status(),
                400
            );
            let http2 = Request::get("http://localhost/in/snapshots").version(Version::HTTP_2);
            assert_eq!(send(&app, http2).await.status(), 200);
        }
        let metrics = send(&gateway.router(), local("GET", "/metrics")).await;
        let metrics = axum::body::to_bytes(metrics.into_body(), usize::MAX)
            .await
            .unwrap();
        assert!(
            String::from_utf8_lossy(&metrics).contains(r#"{route="/snapshots",status="200"} 2"#)
        );
    }

    #[tokio::test]
    async fn the_most_verbose_log_has_the_route_but_no_id_or_credential() {
        #[derive(Default)]
        struct Lines(Mutex<Vec<u8>>);
        impl std::io::Write for &Lines {
            fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
                self.0.lock().write(line)
            }
            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
        let lines = Arc::new(Lines::default());
        let log = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        // With only one subscriber, tracing asks that of whichever thread first meets a call site,
        // and another test's thread would turn ours off.
        let _second = tracing::Dispatch::new(tracing_subscriber::registry());
        let _logging = tracing::subscriber::set_default(log.with_writer(lines.clone()).finish());
        let (gateway, ..) = gateway();

        let request = local("GET", &format!("/files/{}/data", "5f".repeat(16)));
        send(
            &gateway.router(),
            request.header("authorization", "Bearer hush"),
        )
        .await;

        let lines = String::from_utf8(lines.0.lock().clone()).unwrap();
        assert!(lines.contains("/files/{id}/{*name}"), "{lines}");
        assert!(
            !lines.contains("5f5f") && !lines.contains("hush"),
            "{lines}"
        );
    }

    #[tokio::test]
    async fn openapi_describes_exactly_the_routes() {
        let (gateway, monitor, readers, _directory) = gateway();
        let mut served = BTreeSet::new();
        for (path, _) in table(readers, &gateway.access, &monitor) {
            let path = path.replace('*', "");
            let answer = send(
                &gateway.router(),
                local("TRACE", &path.replace(['{', '}'], "")),
            )
            .await;
            let allowed = answer.headers()[header::ALLOW]
                .to_str()
                .unwrap()
                .to_lowercase();
            served.extend(allowed.split(',').map(|method| format!("{method} {path}")));
        }

        let spec: Value = serde_norway::from_str(OPENAPI).unwrap();
        let mut described = BTreeSet::new();
        for (path, item) in spec["paths"].as_object().unwrap() {
            let item = item.as_object().unwrap().iter();
            for (method, _) in item.filter(|(_, value)| value.get("responses").is_some()) {
                described.insert(format!("{method} {path}"));
                if method == "get" {
                    described.insert(format!("head {path}"));
                }
            }
        }
        assert_eq!(served, described);
    }
}
