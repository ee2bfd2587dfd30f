//! The table of routes, and the middleware around it.

use std::sync::Arc;

use axum::{
    Router,
    routing::{MethodRouter, delete, get},
};
use http::{StatusCode, header};
use tower::Layer;

use super::{
    access::Guarded, admin, error::Error, extract::Params, files, gateway::Shared, probes, readers,
};
use crate::{
    api::Code,
    throttle::{Paced, ThrottleLayer},
};

const OPENAPI: &str = include_str!("../../openapi.yaml");

pub type Stack = Paced<Guarded<Router>>;

fn table() -> Vec<(&'static str, MethodRouter<Arc<Shared>>)> {
    let openapi = async |_: Params| ([(header::CONTENT_TYPE, "application/yaml")], OPENAPI);
    vec![
        ("/snapshots", get(readers::snapshots)),
        ("/readers", get(admin::readers).post(readers::open)),
        (
            "/readers/{id}",
            get(readers::describe).delete(readers::release),
        ),
        ("/readers/{id}/meta", get(readers::meta)),
        ("/files/{id}", delete(readers::release)),
        ("/files/{id}/{*name}", get(files::read)),
        ("/throttle", get(admin::throttle).put(admin::set_throttle)),
        ("/healthz", get(probes::healthz)),
        ("/readyz", get(probes::readyz)),
        ("/openapi.yaml", get(openapi)),
    ]
}

/// The layers wrap the router by type, which unlike `Router::layer` boxes nothing per request.
pub fn stack(shared: &Arc<Shared>) -> Stack {
    let routes = table().into_iter();
    let inner = routes
        .fold(Router::new(), |router, (path, methods)| {
            router.route(path, methods)
        })
        .fallback(async || Error::new(Code::ENoEnt, "there is no such route; see /openapi.yaml"))
        .method_not_allowed_fallback(async || {
            let detail = "this route takes only the methods in the Allow header";
            Error::request(StatusCode::METHOD_NOT_ALLOWED, detail)
        })
        .with_state(shared.clone());
    let access = shared.access.clone();
    ThrottleLayer.layer(Guarded { access, inner })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use axum::body::Body;
    use serde_json::Value;
    use tower::ServiceExt;

    use super::*;
    use crate::{Gateway, Settings};

    #[tokio::test]
    async fn openapi_describes_exactly_the_routes() {
        let root = tempfile::tempdir().unwrap();
        let router = Gateway::new(root.path(), Settings::default())
            .unwrap()
            .router();
        let mut served = BTreeSet::new();
        for (path, _) in table() {
            let path = path.replace('*', "");
            let request = http::Request::trace(path.replace(['{', '}'], "")).body(Body::empty());
            let answer = router.clone().oneshot(request.unwrap()).await.unwrap();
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
