//! Requests to the API server. Each has a timeout, and none is retried implicitly.

use crate::{Connection, Error, connection::ClientHandle, needs::get_rbac_name};
use cluster::{Kind, Object};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::{HeaderMap, Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use ingest::protobuf;
use kube::{Config, client::Body, core::Status};
use serde::{Serialize, de::DeserializeOwned};
use std::{cell::Cell, pin::pin, rc::Rc, time::Duration};
use tokio::time::{Instant, sleep, timeout};

/// Timeout for the response headers of any request except a list or watch, and for an idle response body.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);

/// Number of times per timeout that a response body is checked for progress.
const IDLE_CHECK_COUNT: u32 = 8;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const RETRY_PERIOD: Duration = Duration::from_secs(3);
const MAX_PLAIN_MESSAGE_LENGTH: usize = 300;
pub(crate) const JSON: &str = "application/json";

/// Authorization and the built-in admission plugins return the same code, reason and details.
const RBAC_DENIAL_TEXT: [&str; 2] = [" cannot ", " resource "];
/// A webhook chooses its own code, reason and details, so only the text that the API server adds identifies it.
const WEBHOOK_DENIAL_TEXT: [&str; 2] = ["admission webhook ", " denied the request"];
/// A ValidatingAdmissionPolicy chooses its own reason, and its entry in `details.causes` has only a message.
const ADMISSION_POLICY_DENIAL_TEXT: [&str; 2] = ["ValidatingAdmissionPolicy '", " denied request"];

/// A rate-limited client of the API server.
#[derive(Clone)]
pub struct Api {
    client_handle: Rc<ClientHandle>,
    write_limiter: Option<(Quota, Rc<DefaultDirectRateLimiter>)>,
}

/// The unread body of a successful response.
pub(crate) struct ResponseBody {
    body: Body,
    action: String,
    client_handle: Rc<ClientHandle>,
}

impl Api {
    /// Builds a client from a kubeconfig or the in-cluster configuration.
    pub async fn connect(connection: &Connection) -> Result<Self, Error> {
        let quota = Duration::try_from_secs_f64(1.0 / connection.qps).ok().and_then(Quota::with_period);
        let write_limiter =
            quota.map(|quota| (quota, Rc::new(RateLimiter::direct(quota.allow_burst(connection.burst)))));
        Ok(Self { client_handle: Rc::new(ClientHandle::new(connection).await?), write_limiter })
    }

    /// Creates a client without a write rate limit. Another thread needs its own, since `Api` is not `Send`.
    pub(crate) fn from_config(config: Config) -> Result<Self, Error> {
        Ok(Self { client_handle: Rc::new(ClientHandle::from_config(config)?), write_limiter: None })
    }

    pub(crate) fn config(&self) -> &Config {
        self.client_handle.config()
    }

    pub(crate) fn namespace(&self) -> &str {
        self.client_handle.namespace()
    }

    /// Returns the average number of writes that the rate limit allows in `time`.
    pub(crate) fn count_allowed_writes(&self, time: Duration) -> usize {
        self.write_limiter
            .as_ref()
            .map_or(usize::MAX, |(quota, _)| time.div_duration_f64(quota.replenish_interval()) as usize)
    }

    /// Acquires a permit if the rate limit allows a write immediately.
    pub(crate) fn try_acquire_write_permit(&self) -> bool {
        self.write_limiter.as_ref().is_none_or(|(_, write_limiter)| write_limiter.check().is_ok())
    }

    /// Waits until the rate limit allows one more write.
    pub(crate) async fn acquire_write_permit(&self) {
        if let Some((_, write_limiter)) = &self.write_limiter {
            write_limiter.until_ready().await;
        }
    }

    /// `action` is a verb and a resource, as RBAC names them.
    pub(crate) async fn open(
        &self,
        action: &str,
        path: &str,
        accept: &str,
        time_limit: Duration,
    ) -> Result<ResponseBody, Error> {
        self.send(action, Request::get(path).header(header::ACCEPT, accept), Vec::new(), time_limit).await
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, action: &str, path: &str) -> Result<T, Error> {
        self.open(action, path, JSON, REQUEST_TIMEOUT).await?.json().await
    }

    /// Lists a few objects with a consistent read, and returns them with the list's resourceVersion.
    pub(crate) async fn list_consistently(&self, kind: Kind, path: &str) -> Result<(Vec<Object>, String), Error> {
        let action = format!("list {}", get_rbac_name(kind));
        let body = self.open(&action, path, protobuf::MEDIA_TYPE, REQUEST_TIMEOUT).await?.bytes().await?;
        let (mut list, mut objects) = (protobuf::List::new(kind), Vec::new());
        let decoded = list.feed(&body, |change| {
            if let protobuf::Change::Apply(object) = change {
                objects.push(object);
            }
        });
        let version = decoded.and_then(|()| list.finish()).map_err(|error| Error::decode(&action, error))?;
        Ok((objects, version))
    }

    pub(crate) async fn write<T: DeserializeOwned>(
        &self,
        action: &str,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.send_body(action, method, path, JSON, body).await?.json().await
    }

    pub(crate) async fn patch(
        &self,
        action: &str,
        path: &str,
        media_type: &str,
        body: &impl Serialize,
    ) -> Result<(), Error> {
        self.send_body(action, Method::PATCH, path, media_type, body).await?.bytes().await.map(drop)
    }

    async fn send_body(
        &self,
        action: &str,
        method: Method,
        path: &str,
        media_type: &str,
        body: &impl Serialize,
    ) -> Result<ResponseBody, Error> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, media_type)
            .header(header::ACCEPT, JSON);
        let body = serde_json::to_vec(body).map_err(|error| Error::Config(format!("cannot {action}: {error}")))?;
        self.send(action, request, body, REQUEST_TIMEOUT).await
    }

    async fn send(
        &self,
        action: &str,
        request: http::request::Builder,
        body: Vec<u8>,
        time_limit: Duration,
    ) -> Result<ResponseBody, Error> {
        let action = action.to_owned();
        let request =
            request.body(Body::from(body)).map_err(|error| Error::Config(format!("cannot {action}: {error}")))?;
        let Ok(response) = timeout(time_limit, self.client_handle.client().send(request)).await else {
            return Err(Error::Timeout { action, waited: time_limit });
        };
        let (head, body) = response.map_err(|error| self.client_handle.unreachable(&error))?.into_parts();
        let mut response_body =
            ResponseBody { body, action: action.clone(), client_handle: self.client_handle.clone() };
        if head.status.is_success() {
            return Ok(response_body);
        } else if head.status == StatusCode::UNAUTHORIZED {
            self.client_handle.renew_credentials();
        }

        let status = decode_status(head.status, &response_body.bytes().await?);
        if is_rbac_denial(&status) {
            return Err(Error::Forbidden { action, message: status.message });
        }
        let retry_after = get_retry_after(&head.headers, &status);
        Err(Error::Refused { action, status: status.boxed(), retry_after })
    }
}

/// Decodes the body of an error response. API Priority and Fairness and proxies send plain text instead of a Status.
fn decode_status(code: StatusCode, body: &[u8]) -> Status {
    let from_message = |message| Status { message, ..Status::default() };
    // Only lists and watches accept protobuf, and their errors are classified without `reason` and `details`.
    let status = match protobuf::decode_status(body) {
        Some(status) => from_message(status.message),
        None => serde_json::from_slice(body).unwrap_or_else(|_| {
            from_message(String::from_utf8_lossy(body).trim().chars().take(MAX_PLAIN_MESSAGE_LENGTH).collect())
        }),
    };
    status.with_code(code.as_u16())
}

/// Returns `details.retryAfterSeconds`, or else the Retry-After header, which a plain text response has too.
fn get_retry_after(headers: &HeaderMap, status: &Status) -> Option<Duration> {
    let seconds = status.details.as_ref().map(|details| details.retry_after_seconds).filter(|&seconds| seconds > 0);
    let seconds = seconds.or_else(|| headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok())?;
    Some(Duration::from_secs(seconds.into()).min(MAX_RETRY_AFTER))
}

fn is_rbac_denial(status: &Status) -> bool {
    status.is_forbidden() && contains_all(&status.message, RBAC_DENIAL_TEXT) && !is_admission_denial(status)
}

/// Whether an admission webhook or a ValidatingAdmissionPolicy denied the request.
pub(crate) fn is_admission_denial(status: &Status) -> bool {
    contains_all(&status.message, WEBHOOK_DENIAL_TEXT) || contains_all(&status.message, ADMISSION_POLICY_DENIAL_TEXT)
}

fn contains_all(message: &str, fragments: [&str; 2]) -> bool {
    fragments.iter().all(|fragment| message.contains(fragment))
}

/// Repeats an idempotent request after each transient error, with exponential backoff for up to `RETRY_PERIOD`.
pub(crate) async fn retry_transient<T>(mut request: impl AsyncFnMut() -> Result<T, Error>) -> Result<T, Error> {
    let (started_at, mut delay) = (Instant::now(), FIRST_RETRY_DELAY);
    loop {
        match request().await {
            Err(error) if error.is_transient() && started_at.elapsed() < RETRY_PERIOD => {
                sleep(error.retry_after().unwrap_or_default().max(delay)).await;
                delay *= 2;
            }
            result => return result,
        }
    }
}

impl ResponseBody {
    /// Passes each chunk to `on_chunk`. Times out if no data arrives for about `time_limit`.
    pub(crate) async fn read(
        &mut self,
        time_limit: Duration,
        mut on_chunk: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // A list has about one chunk per object, and a timer per chunk would add a tenth to its cost.
        let has_received_data = Cell::new(false);
        let mut read_to_end = pin!(async {
            while let Some(frame) = self.body.frame().await {
                has_received_data.set(true);
                on_chunk(
                    &frame.map_err(|error| self.client_handle.unreachable(&error))?.into_data().unwrap_or_default(),
                )?;
            }
            Ok(())
        });
        let mut idle_check_count = 0;
        while idle_check_count < IDLE_CHECK_COUNT {
            if let Ok(result) = timeout(time_limit / IDLE_CHECK_COUNT, &mut read_to_end).await {
                return result;
            }
            idle_check_count = if has_received_data.take() { 0 } else { idle_check_count + 1 };
        }
        Err(Error::Timeout { action: self.action.clone(), waited: time_limit })
    }

    async fn bytes(&mut self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.read(REQUEST_TIMEOUT, |chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })
        .await?;
        Ok(bytes)
    }

    async fn json<T: DeserializeOwned>(mut self) -> Result<T, Error> {
        serde_json::from_slice(&self.bytes().await?).map_err(|error| Error::decode(&self.action, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_delay_comes_from_the_status_or_else_the_header() {
        let headers = HeaderMap::from_iter([(header::RETRY_AFTER, 1.into())]);
        for (body, expected_seconds) in [
            (r#"{"kind":"Status","reason":"TooManyRequests","details":{"retryAfterSeconds":10}}"#, 10),
            (r#"{"kind":"Status","reason":"TooManyRequests","details":{"retryAfterSeconds":3600}}"#, 60),
            ("Too many requests, please try again later.", 1),
        ] {
            let status = decode_status(StatusCode::TOO_MANY_REQUESTS, body.as_bytes());
            assert_eq!(status.code, 429);
            assert_eq!(get_retry_after(&headers, &status), Some(Duration::from_secs(expected_seconds)), "{body}");
        }
    }
}
