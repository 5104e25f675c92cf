//! A TCP proxy on loopback, whose connections a test can close or stall.

use crate::find_free_port;
use std::{
    io::{ErrorKind, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex, Weak},
    thread,
    time::Duration,
};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How a [`Proxy`] treats its connections.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProxyState {
    /// Data is forwarded.
    Open,
    /// Existing and new connections are closed.
    Closed,
    /// Connections stay open, and no data is forwarded.
    Stalled,
}

/// A TCP proxy. It closes its connections on drop.
pub struct Proxy {
    /// The port on which it listens.
    pub port: u16,
    state: Arc<Mutex<ProxyState>>,
}

impl Proxy {
    /// Starts a proxy for `target_port` on loopback.
    pub fn start(target_port: u16) -> Self {
        let proxy = Self { port: find_free_port(), state: Arc::new(Mutex::new(ProxyState::Open)) };
        let (listener, state) = (TcpListener::bind(("127.0.0.1", proxy.port)).unwrap(), Arc::downgrade(&proxy.state));
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| state.strong_count() > 0) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target_port)) else { continue };
                for (source, destination) in [(&client, &server), (&server, &client)] {
                    let (source, destination, state) =
                        (source.try_clone().unwrap(), destination.try_clone().unwrap(), state.clone());
                    thread::spawn(move || forward_stream(source, destination, &state));
                }
            }
        });
        proxy
    }

    /// Changes the state of all existing and future connections.
    pub fn set_state(&self, state: ProxyState) {
        *self.state.lock().unwrap() = state;
    }
}

fn forward_stream(mut source: TcpStream, mut destination: TcpStream, state: &Weak<Mutex<ProxyState>>) {
    let get_state = || state.upgrade().map_or(ProxyState::Closed, |state| *state.lock().unwrap());
    source.set_read_timeout(Some(POLL_INTERVAL)).and_then(|()| destination.set_nodelay(true)).unwrap();
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = match source.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Ok(0) | Err(_) => break,
            Ok(length) => length,
        };
        while get_state() == ProxyState::Stalled {
            thread::sleep(POLL_INTERVAL);
        }
        if get_state() == ProxyState::Closed || destination.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = destination.shutdown(Shutdown::Both);
}
