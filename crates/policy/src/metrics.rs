//! Sources of measured usage.

use crate::diagnostic::Cursor;
use schemars::JsonSchema;
use serde::Deserialize;

/// The Prometheus server that `metricsUtilization` queries.
#[derive(Clone, Debug, PartialEq)]
pub struct Prometheus {
    /// The server's base URL.
    pub url: String,
    /// The Secret that holds the bearer token, if any.
    pub token: Option<SecretReference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) enum Source {
    KubernetesMetrics,
    Prometheus,
}

block! {
    pub(crate) struct Provider {
        source: Option<Source>,
        prometheus: Option<PrometheusBlock>,
    }

    struct PrometheusBlock {
        /// The server's address, such as `https://prometheus.monitoring.svc:9091`.
        url: String,
        /// If unset, the pod's service account token is sent, but only to a server whose certificate the cluster's CA
        /// has signed.
        auth_token: Option<AuthToken>,
    }

    struct AuthToken {
        /// A Secret whose `prometheusAuthToken` key holds a bearer token.
        secret_reference: SecretReference,
    }

    /// Identifies a Secret.
    pub struct SecretReference {
        /// The namespace of the Secret.
        pub namespace: String,
        /// The name of the Secret.
        pub name: String,
    }

    pub(crate) struct Collector {
        enabled: bool,
    }
}

/// Validates the providers and returns the Prometheus one, if any. `root` points to the top level of the policy.
pub(crate) fn resolve(providers: &[Provider], collector: &Collector, root: &mut Cursor) -> Option<Prometheus> {
    let mut prometheus = None;
    for (index, provider) in providers.iter().enumerate() {
        let mut list = root.key("metricsProviders");
        let mut cursor = list.item(index);
        match provider.source {
            None => cursor.key("source").report_missing("name a source: KubernetesMetrics or Prometheus"),
            Some(source) if providers[..index].iter().any(|earlier| earlier.source == Some(source)) => {
                cursor.key("source").error(format!("{source:?} is listed twice: keep one entry"));
            }
            Some(Source::KubernetesMetrics) if collector.enabled => {
                cursor.key("source").error("`metricsCollector.enabled` is equivalent: remove `metricsCollector`");
            }
            Some(Source::KubernetesMetrics) => {}
            Some(Source::Prometheus) => {
                prometheus =
                    Some(provider.prometheus.clone().unwrap_or_default().resolve(&mut cursor.key("prometheus")));
            }
        }
    }
    prometheus
}

impl PrometheusBlock {
    fn resolve(self, cursor: &mut Cursor) -> Prometheus {
        const HINT: &str = "set the server's address, such as http://prometheus.monitoring.svc:9090";
        let has_valid_port = |uri: &http::Uri| {
            let host_and_port = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
            uri.port().is_some() || host_and_port == uri.host()
        };
        if self.url.is_empty() {
            cursor.key("url").report_missing(HINT);
        } else if !self.url.parse().is_ok_and(|uri| has_valid_port(&uri)) {
            cursor.key("url").error(format!("this is not a URL: {HINT}"));
        }
        let token = self.auth_token.map(|token| token.secret_reference);
        if token.as_ref().is_some_and(|secret| secret.namespace.is_empty() || secret.name.is_empty()) {
            cursor
                .key("authToken")
                .key("secretReference")
                .report_missing("set both the `namespace` and the `name` of a Secret");
        }
        Prometheus { url: self.url, token }
    }
}
