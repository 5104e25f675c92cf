//! The API client, whose credentials are reloaded after a 401.

use crate::{
    Error,
    redaction::{describe_kubeconfig_error, describe_root_cause, redact_url},
};
use http::{HeaderValue, header};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use std::{cell::RefCell, error::Error as _, num::NonZeroU32, path::PathBuf, time::Duration};
use tokio::time::Instant;
use tracing::warn;

const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How to find the cluster, as for kubectl.
#[derive(Clone, Debug)]
pub struct Connection {
    /// The path of a kubeconfig file.
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context, if not the current one.
    pub context: Option<String>,
    /// Average writes per second. A negative value disables the limit.
    pub qps: f64,
    /// How many writes may exceed the rate limit at once.
    pub burst: NonZeroU32,
}

pub(crate) struct ClientHandle {
    /// It is read once, so that a change of the current context never leads to another cluster.
    config: Config,
    /// The client and its creation time.
    client: RefCell<(Client, Instant)>,
}

impl ClientHandle {
    pub(crate) async fn new(connection: &Connection) -> Result<Self, Error> {
        let mut config = load_config(connection).await.map_err(Error::Config)?;
        let agent = HeaderValue::from_static(concat!("descheduler/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        Self::from_config(config)
    }

    /// Creates a client whose connections run on the current runtime.
    pub(crate) fn from_config(mut config: Config) -> Result<Self, Error> {
        // kube would retry a PodDisruptionBudget's denial, which is a 429 too.
        (config.default_retry, config.connect_timeout) = (false, Some(CONNECT_TIMEOUT));
        let client = Client::try_from(config.clone()).map_err(|error| Error::Config(describe_root_cause(&error)))?;
        Ok(Self { config, client: RefCell::new((client, Instant::now())) })
    }

    pub(crate) fn client(&self) -> Client {
        self.client.borrow().0.clone()
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    pub(crate) fn unreachable(&self, error: &kube::Error) -> Error {
        Error::Unreachable { server: redact_url(&self.config.cluster_url), cause: describe_root_cause(error) }
    }

    /// kube keeps a client certificate, or a plugin's token that has no expiry, for as long as the client lives.
    pub(crate) fn renew_credentials(&self) {
        let (client, created_at) = &mut *self.client.borrow_mut();
        if created_at.elapsed() >= MIN_RENEWAL_INTERVAL {
            match Client::try_from(self.config.clone()) {
                Ok(renewed) => *client = renewed,
                Err(error) => warn!(err = describe_root_cause(&error), "Cannot renew the credentials"),
            }
            *created_at = Instant::now();
        }
    }
}

async fn load_config(Connection { kubeconfig, context, .. }: &Connection) -> Result<Config, String> {
    let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
    match kubeconfig {
        Some(path) => {
            let describe_error = |error| format!("{}: {}", path.display(), describe_kubeconfig_error(&error));
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path).map_err(describe_error)?, &options)
                .await
                .map_err(describe_error)
        }
        None if context.is_some() => {
            Config::from_kubeconfig(&options).await.map_err(|error| describe_kubeconfig_error(&error))
        }
        None => Config::infer().await.map_err(|error| {
            let cause = error.source().and_then(|source| source.downcast_ref()).map(describe_kubeconfig_error);
            format!("give --kubeconfig, set KUBECONFIG or run in a pod ({})", cause.unwrap_or_default())
        }),
    }
}
