//! The flags of the default command, which match kubernetes-sigs/descheduler.

use super::{ClusterArgs, parse_go_bool, parse_object_name};
use clap::Args;
use cluster::duration;
use controller::Election;
use std::{net::IpAddr, path::PathBuf, time::Duration};

const ALL_ALPHA: &str = "AllAlpha";
const FEATURE_GATES: [&str; 3] = ["EvictionsInBackground", ALL_ALPHA, "AllBeta"];

#[derive(Args)]
pub(crate) struct RunArgs {
    /// The DeschedulerPolicy to run. With --descheduling-interval, it is reloaded between cycles.
    #[arg(long, value_name = "FILE", required = true)]
    pub(crate) policy_config_file: Option<PathBuf>,
    /// The interval between cycles, such as 5m. If unset or 0, one cycle runs.
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    pub(crate) descheduling_interval: Option<Duration>,
    /// Log the evictions, and write nothing to the cluster.
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// EvictionsInBackground=true tracks evictions that a webhook performs asynchronously, as KubeVirt's does.
    #[arg(long, value_name = "NAME=BOOL,...", value_delimiter = ',', value_parser = parse_feature_gate)]
    feature_gates: Vec<(String, bool)>,
    /// This process's pod. It has the label descheduler.io/leader while it leads, for the nomination webhook's Service.
    #[arg(long, value_name = "NAME", value_parser = parse_object_name)]
    pub(crate) leader_pod: Option<String>,
    #[command(flatten)]
    pub(crate) cluster: ClusterArgs,
    /// The rate limit for writes to the API server, per second. A negative value disables it.
    #[arg(long, value_name = "N", default_value_t = 5.0, allow_negative_numbers = true)]
    pub(crate) client_connection_qps: f64,
    /// The maximum burst of writes to the API server.
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub(crate) client_connection_burst: u32,
    #[command(flatten)]
    pub(crate) serving: ServingArgs,
    #[command(flatten)]
    pub(crate) election: ElectionArgs,
    #[command(flatten)]
    pub(crate) tracing: TracingArgs,
}

impl RunArgs {
    /// Every feature is alpha, and so off by default.
    pub(crate) fn has_feature(&self, name: &str) -> bool {
        let setting =
            |name| self.feature_gates.iter().rfind(|(gate, _)| gate == name).map(|&(_, is_enabled)| is_enabled);
        setting(name).or(setting(ALL_ALPHA)).unwrap_or(false)
    }
}

fn parse_feature_gate(text: &str) -> Result<(String, bool), String> {
    match text.split_once('=') {
        _ if text.is_empty() => Ok(Default::default()),
        Some((name, value)) if FEATURE_GATES.contains(&name.trim()) => {
            Ok((name.trim().to_owned(), parse_go_bool(value.trim())?))
        }
        _ => Err(format!("write NAME=true or NAME=false, with one of {}", FEATURE_GATES.join(", "))),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Serving /healthz, /readyz and /metrics")]
pub(crate) struct ServingArgs {
    /// The address to listen on.
    #[arg(long, value_name = "IP", default_value = "0.0.0.0")]
    pub(crate) bind_address: IpAddr,
    /// The HTTPS port. 0 disables the server.
    #[arg(long, value_name = "PORT", default_value_t = 10258)]
    pub(crate) secure_port: u16,
    /// Disable /metrics.
    #[arg(long)]
    pub(crate) disable_metrics: bool,
    /// A PEM certificate, reloaded when it changes. Defaults to a self-signed certificate generated in memory.
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    pub(crate) tls_cert_file: Option<PathBuf>,
    /// The private key for --tls-cert-file.
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub(crate) tls_private_key_file: Option<PathBuf>,
    /// Without --tls-cert-file, apiserver.crt and apiserver.key in this directory are used if they exist.
    #[arg(long, value_name = "DIR", default_value = "apiserver.local.config/certificates")]
    pub(crate) cert_dir: String,
    /// The minimum TLS version. Versions below 1.2 are never served.
    #[arg(long, value_name = "VERSION", value_parser = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"])]
    pub(crate) tls_min_version: Option<String>,
    /// The cipher suites allowed under TLS 1.2. Of these, only those with ECDHE and GCM or ChaCha20 are served.
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub(crate) tls_cipher_suites: Vec<String>,
    /// The allowed key exchange groups, by their IANA numbers.
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    pub(crate) tls_curve_preferences: Vec<u16>,
    #[arg(long, hide = true, value_parser = reject_sni)]
    tls_sni_cert_key: Option<String>,
}

fn reject_sni(_: &str) -> Result<String, &'static str> {
    Err("only one certificate is served: give it in --tls-cert-file, with every name")
}

#[derive(Args)]
#[command(next_help_heading = "Leader election")]
pub(crate) struct ElectionArgs {
    /// Evict only while holding a Lease, so that several replicas can run.
    #[arg(long)]
    pub(crate) leader_elect: bool,
    /// How long a standby waits before it acquires a Lease that is not renewed.
    #[arg(long, value_name = "DURATION", default_value = "137s", value_parser = duration::parse)]
    leader_elect_lease_duration: Duration,
    /// How long a leader keeps evicting while it cannot renew the Lease.
    #[arg(long, value_name = "DURATION", default_value = "107s", value_parser = duration::parse)]
    leader_elect_renew_deadline: Duration,
    /// The interval between attempts to acquire or renew the Lease.
    #[arg(long, value_name = "DURATION", default_value = "26s", value_parser = duration::parse)]
    leader_elect_retry_period: Duration,
    /// The name of the Lease.
    #[arg(long, value_name = "NAME", default_value = "descheduler", value_parser = parse_object_name)]
    leader_elect_resource_name: String,
    /// The namespace of the Lease.
    #[arg(long, value_name = "NAME", default_value = "kube-system", value_parser = parse_object_name)]
    leader_elect_resource_namespace: String,
    #[arg(long, hide = true, value_parser = ["leases"])]
    leader_elect_resource_lock: Option<String>,
}

impl ElectionArgs {
    pub(crate) fn election(&self) -> Option<Election> {
        self.leader_elect.then(|| Election {
            namespace: self.leader_elect_resource_namespace.clone(),
            name: self.leader_elect_resource_name.clone(),
            lease_duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Tracing")]
pub(crate) struct TracingArgs {
    /// An OpenTelemetry collector that accepts OTLP over gRPC. If unset, tracing is disabled.
    #[arg(long, value_name = "HOST:PORT", default_value = "", hide_default_value = true)]
    pub(crate) otel_collector_endpoint: String,
    /// The CA certificate for the collector. If unset, traces are sent without TLS.
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    pub(crate) otel_transport_ca_cert: String,
    /// The traces' service.name.
    #[arg(long, value_name = "NAME", default_value = "descheduler")]
    pub(crate) otel_service_name: String,
    /// The traces' service.namespace.
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    pub(crate) otel_trace_namespace: String,
    /// The fraction of cycles that are traced.
    #[arg(long, value_name = "FRACTION", default_value_t = 1.0)]
    pub(crate) otel_sample_rate: f64,
    /// Continue without tracing if the exporter cannot be created.
    #[arg(long)]
    pub(crate) otel_fallback_no_op_on_error: bool,
}
