//! Blocks a client at a chosen request, so that a test can act at a known point of a cycle.

use crate::{ControlPlane, Interception, Interceptor, wait_until};
use std::sync::{
    Arc, Mutex,
    mpsc::{self, Sender},
};

/// A proxy for the API server that delays one request until [`Breakpoint::resume`] is called.
pub struct Breakpoint {
    /// The proxy that the client must connect to.
    pub interceptor: Interceptor,
    /// Taken by the matching request, which then blocks until `sender` is dropped.
    receiver: Arc<Mutex<Option<mpsc::Receiver<()>>>>,
    sender: Option<Sender<()>>,
}

impl Breakpoint {
    /// Delays the first POST whose path ends with `path_suffix`. All other requests are forwarded.
    pub fn start(control_plane: &ControlPlane, user: &str, path_suffix: &'static str) -> Self {
        let (sender, receiver) = mpsc::channel();
        let receiver = Arc::new(Mutex::new(Some(receiver)));
        let shared_receiver = receiver.clone();
        let interceptor = Interceptor::start(control_plane, user, move |method, target| {
            let path = target.split_once('?').map_or(target, |(path, _)| path);
            if method == "POST" && path.ends_with(path_suffix) {
                let receiver = shared_receiver.lock().unwrap().take();
                if let Some(receiver) = receiver {
                    let _ = receiver.recv();
                }
            }
            Interception::Forward
        });
        Self { interceptor, receiver, sender: Some(sender) }
    }

    /// Waits until the request has arrived.
    #[track_caller]
    pub fn wait_until_hit(&self) {
        wait_until("the breakpoint is hit", || self.receiver.lock().unwrap().is_none());
    }

    /// Forwards the delayed request.
    pub fn resume(&mut self) {
        self.sender = None;
    }
}
