//! The default command, which evicts pods.

use crate::{
    block_on,
    cli::{RunArgs, ServingArgs},
    source::load_policy,
    traces,
};
use anyhow::bail;
use controller::{Api, Monitor, Options, Server, Tls};
use std::{num::NonZeroU32, path::Path, process::ExitCode, sync::Arc, time::Duration};
use tokio::{
    runtime::{self, Handle},
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

/// Time allowed after a signal to finish the in-flight request, and to write the last Event and the state.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(8);
const TRACE_FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) fn run(args: RunArgs) -> anyhow::Result<ExitCode> {
    let policy_file = args.policy_config_file.clone().unwrap_or_default();
    let loaded = load_policy(Some(&policy_file))?;
    for diagnostic in &loaded.warnings {
        warn!("{diagnostic}");
    }
    // As in client-go, 0 selects the default.
    let qps = if args.client_connection_qps == 0.0 { 5.0 } else { args.client_connection_qps };
    let burst = NonZeroU32::new(args.client_connection_burst).unwrap_or(NonZeroU32::MIN.saturating_add(9));
    let options = Options {
        policy_file,
        interval: args.descheduling_interval.filter(|interval| !interval.is_zero()),
        dry_run: args.dry_run,
        state_config_map: args.cluster.state_configmap.clone(),
        election: args.election.election().take_if(|_| !args.dry_run),
        is_serving: args.serving.secure_port != 0,
        leader_pod: args.leader_pod.clone(),
        evictions_in_background: args.has_feature("EvictionsInBackground"),
    };
    if args.election.leader_elect && args.dry_run {
        warn!("A dry run takes no part in the leader election");
    }

    let (monitor, background_runtime) = (Arc::new(Monitor::default()), start_background_runtime()?);
    if args.serving.secure_port != 0 {
        background_runtime.spawn(background_runtime.block_on(bind_server(&args.serving))?.run(monitor.clone()));
    }
    let traces = background_runtime.block_on(async { traces::init(&args.tracing) })?;
    let result = run_until_signal(async |stop| {
        let api = Api::connect(&args.cluster.build_connection(qps, burst)).await?;
        controller::run(api, loaded.policy, options, monitor, stop).await
    });
    if let Some(Err(error)) = traces.map(|provider| provider.shutdown_with_timeout(TRACE_FLUSH_TIMEOUT)) {
        warn!(err = %error, "Cannot send the last traces");
    }
    result.map(|()| ExitCode::SUCCESS)
}

/// Starts a runtime on its own thread, for tasks that must keep running while the planner blocks the main thread.
fn start_background_runtime() -> std::io::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

async fn bind_server(args: &ServingArgs) -> Result<Server, controller::Error> {
    let configured_files = args.tls_cert_file.clone().zip(args.tls_private_key_file.clone()).map(<[_; 2]>::from);
    let default_files = ["apiserver.crt", "apiserver.key"].map(|name| Path::new(&args.cert_dir).join(name));
    let tls = Tls {
        files: configured_files.or(Some(default_files).filter(|files| files.iter().all(|file| file.exists()))),
        needs_version_13: args.tls_min_version.as_deref() == Some("VersionTLS13"),
        cipher_suites: args.tls_cipher_suites.clone(),
        curves: args.tls_curve_preferences.clone(),
    };
    Server::bind((args.bind_address, args.secure_port).into(), tls, !args.disable_metrics).await
}

pub(crate) fn run_until_signal<T>(
    task: impl AsyncFnOnce(CancellationToken) -> Result<T, controller::Error>,
) -> anyhow::Result<T> {
    block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stop = CancellationToken::new();
        let stop_on_signal = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            info!("Stopping");
            stop.cancel();
            tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            () = stop_on_signal => bail!("stopped before the API server had answered the last request"),
            result = task(stop.clone()) => Ok(result?),
        }
    })
}
