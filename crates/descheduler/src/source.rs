//! Reads the policy and the cluster that a command is given.

use crate::{
    block_on,
    cli::{ClusterArgs, SnapshotArgs, SourceArgs},
    print_warnings,
    terminal::{stdout, with_progress},
};
use anyhow::anyhow;
use controller::{Api, Connection, Observation};
use ingest::snapshot::{self, Target};
use policy::{Loaded, Policy};
use serde_json::Value;
use std::{num::NonZeroU32, path::Path, process::ExitCode};

const DEMO_SNAPSHOT: &str = include_str!("demo.yaml");
const DEFAULT_POLICY: &str = "the default policy";

pub(crate) fn load_policy(path: Option<&Path>) -> anyhow::Result<Loaded> {
    Ok(path.map_or_else(|| policy::parse(DEFAULT_POLICY, policy::DEFAULT_POLICY), policy::load)?)
}

pub(crate) fn get_policy_name(path: Option<&Path>) -> String {
    path.map_or(DEFAULT_POLICY.to_owned(), |path| path.display().to_string())
}

/// Returns the policy's warnings, followed by the notices about resources that could not be read.
pub(crate) fn collect_notices(loaded: &Loaded, observation: &Observation) -> Vec<String> {
    loaded.warnings.iter().map(ToString::to_string).chain(observation.notices.iter().cloned()).collect()
}

impl ClusterArgs {
    pub(crate) fn build_connection(&self, qps: f64, burst: NonZeroU32) -> Connection {
        let kubeconfig = Some(&self.kubeconfig).filter(|path| !path.is_empty()).map(Into::into);
        Connection { kubeconfig, context: self.context.clone(), qps, burst }
    }

    async fn connect_read_only(&self) -> Result<Api, controller::Error> {
        Api::connect(&self.build_connection(1.0, NonZeroU32::MIN)).await
    }
}

impl SourceArgs {
    pub(crate) fn name(&self) -> String {
        match &self.snapshot[..] {
            [] if self.demo => "the demo cluster".to_owned(),
            [] => "the live cluster".to_owned(),
            paths => paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", "),
        }
    }

    /// The result is never freed, since freeing a large cluster takes longer than the rest of a command.
    pub(crate) fn read(&self, policy: &Policy) -> anyhow::Result<&'static mut Observation> {
        let mut observation = with_progress(format!("Reading {}", self.name()), || match self.is_live() {
            false => self.observe_files(),
            true => block_on(async {
                Ok(Observation::read_cluster(
                    &self.cluster.connect_read_only().await?,
                    policy,
                    &self.cluster.state_configmap,
                )
                .await?)
            }),
        })?;
        observation.time = self.now.map_or(observation.time, jiff::Timestamp::as_second);
        // As at the start of a cycle.
        observation.history.remove_recovered_failures(&observation.cluster, observation.time);
        Ok(Box::leak(Box::new(observation)))
    }

    pub(crate) fn is_live(&self) -> bool {
        !self.demo && self.snapshot.is_empty()
    }

    fn observe_files(&self) -> anyhow::Result<Observation> {
        let mut observation = Observation { time: jiff::Timestamp::now().as_second(), ..Observation::default() };
        if let Some(metadata) = self.read_files(&mut observation.cluster)? {
            observation.restore(metadata).map_err(|cause| anyhow!("{}: {cause}", self.name()))?;
        }
        Ok(observation)
    }

    fn read_files(&self, target: &mut dyn Target) -> Result<Option<Value>, snapshot::Error> {
        if self.demo {
            return snapshot::read(&self.name(), &mut DEMO_SNAPSHOT.as_bytes(), target);
        }
        self.snapshot.iter().try_fold(None, |previous_metadata, path| {
            let metadata = match path.to_str() {
                Some("-") => snapshot::read("standard input", &mut std::io::stdin().lock(), target)?,
                _ => snapshot::read_path(path, target)?,
            };
            Ok(metadata.or(previous_metadata))
        })
    }
}

/// `descheduler snapshot`
pub(crate) fn export(SnapshotArgs { policy_config_file, source }: SnapshotArgs) -> anyhow::Result<ExitCode> {
    let policy = load_policy(policy_config_file.as_deref())?.policy;
    let notices = with_progress(format!("Reading {}", source.name()), || match source.is_live() {
        false => {
            let mut writer = ingest::Writer::new(stdout());
            let metadata = source.read_files(&mut writer)?;
            Ok(writer.finish(metadata).map(|()| Vec::new())?)
        }
        true => block_on(async {
            let api = source.cluster.connect_read_only().await?;
            Ok(Observation::export(&api, &policy, &source.cluster.state_configmap, stdout()).await?)
        }),
    })?;
    print_warnings(&notices);
    Ok(ExitCode::SUCCESS)
}
