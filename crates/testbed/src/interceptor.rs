//! An HTTP proxy for the API server, with which a test injects faults into single requests.

use crate::{ControlPlane, find_free_port};
use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use reqwest::{Body, Certificate, Client};
use serde_json::json;
use std::{fs, path::PathBuf, sync::Arc, time::Duration};
use tokio::{
    net::TcpListener,
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};
use tower::BoxError;

/// The action to take on one request.
pub enum Interception {
    /// Forwards it unchanged.
    Forward,
    /// Forwards it, and calls the function before the response is delivered.
    ForwardAndThen(Box<dyn FnOnce() + Send>),
    /// Forwards it to another path and query.
    Rewrite(String),
    /// Responds with a Status that has this code and message.
    Reject(u16, &'static str),
    /// Delivers a protobuf watch with `delay` before each event, and ends it cleanly after `timeout`.
    ThrottleWatch {
        /// The delay before each event.
        delay: Duration,
        /// The lifetime of the watch.
        timeout: Duration,
    },
}

/// A plain HTTP proxy for the API server. It stops on drop.
pub struct Interceptor {
    /// The port on which it listens.
    pub port: u16,
    /// A kubeconfig that connects through it.
    pub kubeconfig: PathBuf,
    _stop: oneshot::Sender<()>,
}

impl Interceptor {
    /// Starts the proxy for `user`. `intercept` receives each request's method and path with query, and may block.
    pub fn start(
        control_plane: &ControlPlane,
        user: &str,
        intercept: impl Fn(&str, &str) -> Interception + Send + Sync + 'static,
    ) -> Self {
        let authority = Certificate::from_pem(control_plane.certificates.authority.as_bytes()).unwrap();
        let client = Client::builder().tls_certs_only([authority]).no_proxy().build().unwrap();
        let (server, intercept) = (control_plane.api.server.clone(), Arc::new(intercept));
        let service = service_fn(move |request: Request<Incoming>| {
            let (client, server, intercept) = (client.clone(), server.clone(), intercept.clone());
            let (method, target) = (request.method().to_string(), request.uri().to_string());
            async move {
                let interception = tokio::task::spawn_blocking(move || intercept(&method, &target)).await?;
                handle_request(&client, &server, request, interception).await
            }
        });

        let (port, (_stop, stopped)) = (find_free_port(), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind(("127.0.0.1", port))).unwrap();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        std::thread::spawn(move || runtime.block_on(stopped));
        let kubeconfig = control_plane.write_kubeconfig(user, port);
        fs::write(&kubeconfig, fs::read_to_string(&kubeconfig).unwrap().replace("https://", "http://")).unwrap();
        Self { port, kubeconfig, _stop }
    }
}

async fn handle_request(
    client: &Client,
    server: &str,
    request: Request<Incoming>,
    interception: Interception,
) -> Result<Response<Body>, BoxError> {
    let (mut head, body) = request.into_parts();
    let target = match &interception {
        Interception::Reject(code, message) => {
            let status = json!({ "kind": "Status", "code": code, "message": message });
            return Ok(Response::builder().status(*code).body(status.to_string().into())?);
        }
        Interception::Rewrite(target) => target.clone(),
        _ => head.uri.to_string(),
    };
    head.headers.remove(header::HOST);
    let request = client.request(head.method, format!("{server}{target}")).headers(head.headers);
    let response = request.body(body.collect().await?.to_bytes()).send().await?;
    Ok(match interception {
        Interception::ThrottleWatch { delay, timeout } => Response::new(throttle_watch(response, delay, timeout)),
        Interception::ForwardAndThen(callback) => {
            callback();
            response.into()
        }
        _ => response.into(),
    })
}

fn throttle_watch(response: reqwest::Response, delay: Duration, timeout: Duration) -> Body {
    let deadline = Instant::now() + timeout;
    let events = stream::unfold((response, Vec::new()), move |(mut response, mut buffer)| async move {
        let length = loop {
            match buffer.first_chunk().map(|&prefix| 4 + u32::from_be_bytes(prefix) as usize) {
                Some(length) if length <= buffer.len() => break length,
                _ => buffer.extend_from_slice(&response.chunk().await.ok()??),
            }
        };
        timeout_at(deadline, sleep(delay)).await.ok()?;
        let event = Bytes::from_iter(buffer.drain(..length));
        Some((Ok::<_, BoxError>(hyper::body::Frame::data(event)), (response, buffer)))
    });
    Body::wrap(http_body_util::StreamBody::new(Box::pin(events)))
}
