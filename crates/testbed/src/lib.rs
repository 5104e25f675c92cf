//! A real Kubernetes control plane on loopback. This crate never reads a kubeconfig, so it cannot reach another cluster.

#![warn(missing_docs)]

mod breakpoint;
mod client;
mod control_plane;
mod etcd;
mod interceptor;
mod kubelet;
mod mock_server;
mod permissions;
mod process;
mod programs;
mod proxy;

pub use breakpoint::Breakpoint;
pub use client::{Client, build_https_client, get_string};
pub use control_plane::{AuditEvent, Certificates, ControlPlane};
pub use interceptor::{Interception, Interceptor};
pub use kubelet::FakeKubelet;
pub use mock_server::{MockServer, Protocol, RecordedRequest};
pub use permissions::{Permissions, User};
pub use process::{Process, find_free_port, wait_until};
pub use programs::program;
pub use proxy::{Proxy, ProxyState};
