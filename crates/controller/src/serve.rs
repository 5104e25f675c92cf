//! `/healthz`, `/readyz`, `/metrics` and the nomination webhook, over HTTPS.

use crate::{Error, Monitor, Tls, nomination::webhook};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use std::{
    collections::VecDeque,
    convert::Infallible,
    net::{Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

/// At this limit the oldest connection is closed, so that idle clients cannot block the probes.
const MAX_CONNECTIONS: usize = 64;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUEST_BYTES: usize = 16 << 10;

/// The HTTPS server for probes and metrics.
pub struct Server {
    listener: TcpListener,
    tls: Tls,
    config: Arc<ServerConfig>,
    has_metrics: bool,
}

impl Server {
    /// Listens on `address`.
    pub async fn bind(address: SocketAddr, tls: Tls, has_metrics: bool) -> Result<Self, Error> {
        // As in Go, 0.0.0.0 means IPv6 too, where there is any.
        let dual_stack = address.ip().is_unspecified().then(|| (Ipv6Addr::UNSPECIFIED, address.port()).into());
        let addresses: Vec<SocketAddr> = dual_stack.into_iter().chain([address]).collect();
        let listener = TcpListener::bind(&*addresses).await.map_err(|error| {
            Error::Serve(format!("{address}: {error}; choose another --secure-port, or 0 for none"))
        })?;
        Ok(Self { listener, config: tls.config()?, tls, has_metrics })
    }

    /// Serves until the process ends.
    pub async fn run(mut self, monitor: Arc<Monitor>) {
        let (mut modification_times, mut connections) =
            (self.tls.read_modification_times(), VecDeque::<AbortOnDropHandle<_>>::new());
        loop {
            let Ok((stream, _)) = self.listener.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            if std::mem::replace(&mut modification_times, self.tls.read_modification_times()) != modification_times {
                match self.tls.config() {
                    Ok(config) => self.config = config,
                    Err(error) => warn!(err = %error, "The last good certificate stays in use"),
                }
            }
            connections.retain(|connection| !connection.is_finished());
            if connections.len() >= MAX_CONNECTIONS {
                connections.pop_front();
            }
            let handler = handle_connection(self.config.clone().into(), stream, monitor.clone(), self.has_metrics);
            connections.push_back(AbortOnDropHandle::new(tokio::spawn(timeout(CONNECTION_TIMEOUT, handler))));
        }
    }
}

async fn handle_connection(
    tls: TlsAcceptor,
    stream: TcpStream,
    monitor: Arc<Monitor>,
    has_metrics: bool,
) -> Option<()> {
    let stream = TokioIo::new(tls.accept(stream).await.ok()?);
    let monitor = &*monitor;
    let service = service_fn(move |request: Request<Incoming>| async move {
        Ok::<_, Infallible>(match request.uri().path() {
            "/nominate" => build_review_response(request.into_body(), monitor).await,
            path => build_response(path, monitor, has_metrics),
        })
    });
    http1::Builder::new().keep_alive(false).max_buf_size(MAX_REQUEST_BYTES).serve_connection(stream, service).await.ok()
}

fn build_response(path: &str, monitor: &Monitor, has_metrics: bool) -> Response<Full<Bytes>> {
    let check = |is_healthy, failure_message: &str| match is_healthy {
        true => (StatusCode::OK, "ok".to_owned()),
        false => (StatusCode::SERVICE_UNAVAILABLE, failure_message.to_owned()),
    };
    let (status, text) = match path {
        "/healthz" => check(monitor.is_alive(Instant::now()), "the loop is stuck"),
        "/readyz" => check(monitor.is_in_sync(), "the caches are not in sync"),
        "/metrics" if has_metrics => (StatusCode::OK, monitor.metrics.encode_text()),
        _ => (StatusCode::NOT_FOUND, "not found".to_owned()),
    };
    build_text_response(status, "text/plain; version=0.0.4; charset=utf-8", text)
}

async fn build_review_response(body: Incoming, monitor: &Monitor) -> Response<Full<Bytes>> {
    let body = Limited::new(body, webhook::MAX_REVIEW_BYTES).collect().await;
    match body.ok().and_then(|body| webhook::review_pod(&body.to_bytes(), monitor).ok()) {
        Some(review) => build_text_response(StatusCode::OK, "application/json", review),
        None => {
            build_text_response(StatusCode::BAD_REQUEST, "text/plain", "not an AdmissionReview of a pod".to_owned())
        }
    }
}

fn build_text_response(status: StatusCode, media_type: &'static str, text: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
