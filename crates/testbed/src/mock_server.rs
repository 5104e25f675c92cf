//! A mock HTTP server on loopback that records its requests.

use crate::{Certificates, find_free_port};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, header::HeaderName};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use std::sync::{Arc, Mutex};
use tokio::{net::TcpListener, sync::oneshot};
use tokio_rustls::TlsAcceptor;

/// The protocol that a [`MockServer`] serves.
pub enum Protocol<'a> {
    /// HTTP/1.1 without TLS.
    Http,
    /// HTTP/1.1 over TLS, with this serving certificate.
    Https(&'a Certificates),
    /// gRPC over HTTP/2, without TLS.
    Grpc,
}

/// A request that a [`MockServer`] received.
#[derive(Clone, Debug)]
pub struct RecordedRequest {
    /// The URL path, without the query.
    pub path: String,
    /// The `Authorization` header, or an empty string.
    pub authorization: String,
    /// The request body.
    pub body: Bytes,
}

/// A server that responds to every request with status 200. It stops on drop.
pub struct MockServer {
    /// The port on which it listens.
    pub port: u16,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
    _stop: oneshot::Sender<()>,
}

impl MockServer {
    /// Starts the server. `respond` returns the response body for each request.
    pub fn start(protocol: Protocol, respond: impl Fn(&RecordedRequest) -> String + Send + Sync + 'static) -> Self {
        let (port, requests, (_stop, stopped)) =
            (find_free_port(), Arc::<Mutex<Vec<_>>>::default(), oneshot::channel());
        let (is_grpc, tls) = (
            matches!(protocol, Protocol::Grpc),
            if let Protocol::Https(certificates) = protocol { Some(build_tls_acceptor(certificates)) } else { None },
        );
        let (respond, shared_requests) = (Arc::new(respond), requests.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let (respond, shared_requests) = (respond.clone(), shared_requests.clone());
            async move {
                let (head, body) = request.into_parts();
                let authorization =
                    head.headers.get("authorization").map_or("", |value| value.to_str().unwrap()).to_owned();
                let request = RecordedRequest {
                    path: head.uri.path().to_owned(),
                    authorization,
                    body: body.collect().await?.to_bytes(),
                };
                shared_requests.lock().unwrap().push(request.clone());
                let status = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
                let body = Full::<Bytes>::from(respond(&request))
                    .with_trailers(std::future::ready(is_grpc.then_some(Ok(status))));
                let media_type = if is_grpc { "application/grpc" } else { "application/json" };
                Ok::<_, hyper::Error>(Response::builder().header("content-type", media_type).body(body).unwrap())
            }
        });

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind(("127.0.0.1", port))).unwrap();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (service, tls) = (service.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => http1::Builder::new()
                            .serve_connection(TokioIo::new(tls.accept(stream).await.ok()?), service)
                            .await
                            .ok(),
                        None if is_grpc => http2::Builder::new(TokioExecutor::new())
                            .serve_connection(TokioIo::new(stream), service)
                            .await
                            .ok(),
                        None => http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok(),
                    }
                });
            }
        });
        std::thread::spawn(move || runtime.block_on(stopped));
        Self { port, requests, _stop }
    }

    /// Returns the requests received so far, in order.
    pub fn heard(&self) -> Vec<RecordedRequest> {
        self.requests.lock().unwrap().clone()
    }
}

fn build_tls_acceptor(Certificates { certificate, key, .. }: &Certificates) -> TlsAcceptor {
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
    let builder =
        ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into()).with_safe_default_protocol_versions();
    let config = builder
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap());
    Arc::new(config.unwrap()).into()
}
