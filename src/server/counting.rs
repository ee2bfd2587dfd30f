//! The middleware that counts and times requests, by route.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Instant,
};

use http::{Request, Response, StatusCode};
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts};
use tower::Service;

use super::routes;

const LATENCIES: [f64; 9] = [0.0001, 0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0];
pub const VALID: &str = "the names and labels are valid";

/// What is counted as it happens. All else is read when it is scraped.
#[derive(Debug)]
pub struct Requests {
    pub counts: IntCounterVec,
    pub latencies: HistogramVec,
    /// Each route's pattern, with the series that nearly every request adds to.
    routes: Vec<(&'static str, IntCounter, Histogram)>,
}

impl Requests {
    pub fn new() -> Self {
        let counts = Opts::new(
            "snapgate_requests_total",
            "Requests answered, by route and status.",
        );
        let counts = IntCounterVec::new(counts, &["route", "status"]).expect(VALID);
        let latencies = HistogramOpts::new(
            "snapgate_request_duration_seconds",
            "Time until an answer's headers were ready.",
        );
        let latencies =
            HistogramVec::new(latencies.buckets(LATENCIES.into()), &["route"]).expect(VALID);
        let series = |route| {
            // Prometheus sees no increase in a series that starts at 1, and would miss a first error.
            counts.with_label_values(&[route, "500"]);
            (
                route,
                counts.with_label_values(&[route, "200"]),
                latencies.with_label_values(&[route]),
            )
        };
        // File reads come first, since they are looked up most.
        let mut patterns: Vec<_> = routes::patterns().chain(["other"]).collect();
        patterns.sort_by_key(|pattern| !pattern.contains('*'));
        let routes = patterns.into_iter().map(series).collect();
        Self {
            counts,
            latencies,
            routes,
        }
    }

    fn route_of(&self, path: &str) -> usize {
        let found = self
            .routes
            .iter()
            .position(|(pattern, ..)| matches(pattern, path));
        found.unwrap_or(self.routes.len() - 1)
    }

    fn record(&self, route: usize, status: StatusCode, started: Instant) {
        let (pattern, ok, latency) = &self.routes[route];
        latency.observe(started.elapsed().as_secs_f64());
        match status {
            StatusCode::OK => ok.inc(),
            _ => self
                .counts
                .with_label_values(&[pattern, status.as_str()])
                .inc(),
        }
    }
}

fn matches(pattern: &str, path: &str) -> bool {
    let mut segments = path.split('/');
    for expected in pattern.split('/') {
        match segments.next() {
            Some(_) if expected.starts_with("{*") => return true,
            Some(segment) if segment == expected || expected.starts_with('{') => {}
            _ => return false,
        }
    }
    segments.next().is_none()
}

/// The middleware.
#[derive(Debug, Clone)]
pub struct Counted<S> {
    pub requests: Arc<Requests>,
    pub inner: S,
}

impl<S: Service<Request<B>, Response = Response<R>>, B, R> Service<Request<B>> for Counted<S> {
    type Response = Response<R>;
    type Error = S::Error;
    type Future = Counting<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        Counting {
            requests: self.requests.clone(),
            route: self.requests.route_of(request.uri().path()),
            started: Instant::now(),
            inner: self.inner.call(request),
        }
    }
}

pin_project_lite::pin_project! {
    pub struct Counting<F> {
        requests: Arc<Requests>,
        route: usize,
        started: Instant,
        #[pin]
        inner: F,
    }
}

impl<F: Future<Output = Result<Response<R>, E>>, R, E> Future for Counting<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let response = ready!(this.inner.poll(cx))?;
        this.requests
            .record(*this.route, response.status(), *this.started);
        Poll::Ready(Ok(response))
    }
}
