//! Lists and watches one kind.
//!
//! A stalled connection looks like a quiet cluster, so during a cycle each watch asks the server to end it after 2 s.
//! The server also ends a watch cleanly while it has events queued. A watch is therefore complete only if it was idle
//! before its end, or once it has reached a resourceVersion that a consistent read returned.

use crate::{
    Api, Error, Monitor,
    api::{REQUEST_TIMEOUT, ResponseBody},
    cache::{Cache, Health},
    needs::{Need, get_rbac_name},
    runtime::ReadBatching,
};
use cluster::Kind;
use ingest::protobuf::{self, MEDIA_TYPE};
use kube::core::Status;
use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::Duration,
};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};
use tracing::{debug, warn};

const BUSY_WATCH_TIMEOUT: Duration = Duration::from_secs(2);
const IDLE_WATCH_TIMEOUT: Duration = Duration::from_secs(240);
/// A watch that is still open this long after its `timeoutSeconds` has stalled.
const WATCH_GRACE_PERIOD: Duration = Duration::from_secs(5);
/// The server encodes a large list before it sends the first byte.
const LIST_TIMEOUT: Duration = Duration::from_secs(70);
/// A longer delay would fill the socket buffer and block the server.
const READ_BATCH_DELAY: Duration = Duration::from_micros(800);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(15);
/// An API server that is starting denies every request, so a denial is final only after this long.
const DENIAL_GRACE_PERIOD: Duration = Duration::from_secs(5);
const MAX_RETRY_DELAY_IN_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// A watch with no data for this long before its end had no event queued.
const MIN_IDLE_TIME: Duration = Duration::from_millis(500);
/// A consistent list may be served from etcd, so it is paged to bound the API server's memory.
const PAGE_SIZE: usize = 10_000;
const DENIED_RETRY_DELAY: Duration = Duration::from_secs(600);

/// State shared by the reflectors and the cycle.
pub(crate) struct InformerState {
    pub(crate) api: Api,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) cache: RefCell<Cache>,
    pub(crate) changed: Notify,
    pub(crate) busy: watch::Sender<bool>,
    /// Since when the API server has been accepting requests, and so has had a working authorizer.
    pub(crate) authorized_since: Cell<Option<Instant>>,
}

pub(crate) struct Reflector {
    shared: Rc<InformerState>,
    kind: Kind,
    need: Need,
    has_watched: Cell<bool>,
}

/// The request with which a reflector resumes.
enum NextRequest {
    /// A resourceVersion that the list must not be older than. None is a consistent read.
    List(Option<String>),
    Watch(WatchPosition),
}

struct WatchPosition {
    version: String,
    complete_until: Instant,
    checkpoint: Option<Checkpoint>,
}

/// The resourceVersion of a consistent read. A watch that has reached it has every change from before `read_at`.
struct Checkpoint {
    version: u64,
    read_at: Instant,
}

impl Reflector {
    pub(crate) fn new(shared: &Rc<InformerState>, kind: Kind, need: Need) -> Self {
        Self { shared: shared.clone(), kind, need, has_watched: Cell::new(false) }
    }

    pub(crate) async fn run_list_and_watch(self) {
        let mut next = NextRequest::List(None);
        let (mut backoff, mut first_denied_at) = (FIRST_RETRY_DELAY, None);
        loop {
            let attempted_at = Instant::now();
            let Err(error) = self.send_next_request(&mut next).await else {
                if matches!(self.shared.cache.borrow().reflectors.get(&self.kind), Some(Health::Watching { .. })) {
                    (backoff, first_denied_at) = (FIRST_RETRY_DELAY, None);
                }
                continue;
            };
            if self.need == Need::Required {
                self.shared.authorized_since.set(None);
            }
            if error.code() != Some(401) && !self.is_denial(&error) {
                first_denied_at = None;
            } else {
                let denied_for = first_denied_at.get_or_insert_with(Instant::now).elapsed();
                let is_authorizer_ready = self.shared.authorized_since.get().is_some_and(|since| since <= attempted_at);
                let was_never_granted = self.need == Need::Optional && !self.has_watched.get() && is_authorizer_ready;
                if denied_for < DENIAL_GRACE_PERIOD && !(was_never_granted && self.is_denial(&error)) {
                    self.set_health(Health::AwaitingAuthorization);
                    sleep(denied_for.clamp(FIRST_RETRY_DELAY, MAX_RETRY_DELAY_IN_GRACE_PERIOD)).await;
                    continue;
                }
            }
            if self.handle_optional_denial(&error) {
                sleep(DENIED_RETRY_DELAY).await;
                next = NextRequest::List(None);
                continue;
            }
            match &next {
                NextRequest::Watch(position) if error.code() == Some(410) || matches!(error, Error::Decode { .. }) => {
                    next = NextRequest::List(Some(position.version.clone()));
                }
                // After a restore from backup, the server never reaches the version that was seen.
                _ if matches!(error.code(), Some(410 | 504)) => next = NextRequest::List(None),
                _ => {}
            }
            if error.code() == Some(410) {
                debug!(kind = self.kind.name(), "The watch has expired, so the list is read again");
            } else if !self.shared.cache.borrow().reflectors.values().any(|health| matches!(health, Health::Broken(_)))
            {
                warn!(err = %error, "Watch failed; nothing is evicted until it is restored");
            }
            let delay = error.retry_after().unwrap_or(backoff.mul_f64(0.75 + fastrand::f64() / 2.0));
            self.set_health(Health::Broken(error));
            sleep(delay).await;
            backoff = (backoff * 2).min(MAX_RETRY_DELAY);
        }
    }

    /// For a command that evicts nothing, and so may read from the API server's cache.
    pub(crate) async fn list_once(&self) -> Result<(), Error> {
        let mut retries_left = 3;
        loop {
            match self.list(Some("0")).await {
                Err(error) if self.handle_optional_denial(&error) => return Ok(()),
                Err(error)
                    if retries_left > 0
                        && let Some(delay) = error.retry_after() =>
                {
                    sleep(delay).await
                }
                other => return other.map(drop),
            }
            retries_left -= 1;
        }
    }

    /// A 404 means that the API server does not serve an optional kind.
    fn is_denial(&self, error: &Error) -> bool {
        error.code() == Some(403) || (error.code() == Some(404) && self.need == Need::Optional)
    }

    fn handle_optional_denial(&self, error: &Error) -> bool {
        let is_denied = self.need == Need::Optional && self.is_denial(error);
        if is_denied {
            self.shared.cache.borrow_mut().cluster.clear(self.kind);
            self.set_health(if error.code() == Some(404) { Health::NotServed } else { Health::Denied });
        }
        is_denied
    }

    async fn send_next_request(&self, next: &mut NextRequest) -> Result<(), Error> {
        match next {
            NextRequest::List(min_version) => {
                let complete_until = Instant::now();
                let version = self.list(min_version.as_deref()).await?;
                *next = NextRequest::Watch(WatchPosition { version, complete_until, checkpoint: None });
                Ok(())
            }
            NextRequest::Watch(position) => {
                let mut busy = self.shared.busy.subscribe();
                if *busy.borrow() {
                    return self.watch(position, BUSY_WATCH_TIMEOUT).await;
                }
                tokio::select! {
                    result = self.watch(position, IDLE_WATCH_TIMEOUT) => result,
                    _ = busy.wait_for(|&busy| busy) => Ok(()),
                }
            }
        }
    }

    async fn open(&self, action: &str, query: &str, timeout: Duration) -> Result<ResponseBody, Error> {
        let response_body =
            self.shared.api.open(action, &format!("{}?{query}", self.kind.path()), MEDIA_TYPE, timeout).await?;
        self.shared.authorized_since.update(|since| since.or(Some(Instant::now())));
        Ok(response_body)
    }

    async fn list(&self, min_version: Option<&str>) -> Result<String, Error> {
        let (kind, cache) = (self.kind, &self.shared.cache);
        let action = format!("list {}", get_rbac_name(kind));
        let to_decode_error = |error| Error::decode(&action, error);
        let query = match min_version {
            Some(version) => format!("resourceVersion={version}&resourceVersionMatch=NotOlderThan"),
            None => format!("limit={PAGE_SIZE}"),
        };
        let mut response_body = self.open(&action, &query, LIST_TIMEOUT).await?;
        self.set_health(Health::Listing);
        cache.borrow_mut().cluster.begin_relist(kind);
        let _read_batching = ReadBatching::begin(READ_BATCH_DELAY);
        loop {
            let is_export = cache.borrow().export.is_some();
            let mut page = if is_export { protobuf::List::new_exporter(kind) } else { protobuf::List::new(kind) };
            let on_chunk = |chunk: &[u8]| {
                page.feed(chunk, |change| cache.borrow_mut().apply_change(kind, change)).map_err(to_decode_error)
            };
            response_body.read(REQUEST_TIMEOUT, on_chunk).await?;
            let (continue_token, version) = (page.get_continue_token(), page.finish().map_err(to_decode_error)?);
            let Some(token) = continue_token else {
                cache.borrow_mut().end_list(kind);
                return Ok(version);
            };
            response_body = self.open(&action, &format!("{query}&continue={token}"), LIST_TIMEOUT).await?;
        }
    }

    async fn watch(&self, position: &mut WatchPosition, watch_timeout: Duration) -> Result<(), Error> {
        let (kind, seconds, started_at) = (self.kind, watch_timeout.as_secs(), Instant::now());
        let action = format!("watch {}", get_rbac_name(kind));
        let query =
            format!("watch=1&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={seconds}", position.version);
        let mut response_body = self.open(&action, &query, WATCH_GRACE_PERIOD * 2).await?;
        self.set_health(Health::Watching { complete_until: position.complete_until });

        self.has_watched.set(true);
        let (mut events, mut last_data_at) = (protobuf::Watch::new(kind), Instant::now());
        let on_chunk = |chunk: &[u8]| {
            self.shared.changed.notify_waiters();
            let apply = |change| self.shared.cache.borrow_mut().apply_change(kind, change);
            events.feed(chunk, &mut position.version, apply).map_err(|error| match error {
                protobuf::Error::Ended(status) => Error::Refused {
                    action: action.clone(),
                    status: Status { code: status.code as u16, message: status.message, ..Status::default() }.boxed(),
                    retry_after: None,
                },
                other => Error::decode(&action, other),
            })?;
            self.pass_checkpoint(position);
            last_data_at = Instant::now();
            Ok(())
        };
        response_body.read(watch_timeout + WATCH_GRACE_PERIOD, on_chunk).await?;
        if started_at.elapsed() >= watch_timeout && last_data_at.elapsed() >= MIN_IDLE_TIME {
            (position.complete_until, position.checkpoint) = (started_at + watch_timeout, None);
            self.set_health(Health::Watching { complete_until: position.complete_until });
        } else if position.checkpoint.is_none() {
            let read_at = Instant::now();
            let (_, version) = self.shared.api.list_consistently(kind, &format!("{}?limit=1", kind.path())).await?;
            position.checkpoint = version.parse().ok().map(|version| Checkpoint { version, read_at });
            self.pass_checkpoint(position);
        }
        sleep_until(started_at + FIRST_RETRY_DELAY).await;
        Ok(())
    }

    fn pass_checkpoint(&self, position: &mut WatchPosition) {
        let is_reached = |checkpoint: &mut Checkpoint| {
            position.version.parse().is_ok_and(|version: u64| version >= checkpoint.version)
        };
        if let Some(Checkpoint { read_at, .. }) = position.checkpoint.take_if(is_reached) {
            position.complete_until = read_at;
            self.set_health(Health::Watching { complete_until: read_at });
        }
    }

    fn set_health(&self, health: Health) {
        let mut cache = self.shared.cache.borrow_mut();
        cache.reflectors.insert(self.kind, health);
        self.shared.monitor.set_in_sync(cache.find_stale_kind(None).is_none());
        self.shared.changed.notify_waiters();
    }
}
