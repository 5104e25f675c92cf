//! `descheduler recommend`

use crate::{
    cli::RecommendArgs,
    terminal::{print, with_progress},
};
use anyhow::Context;
use report::{RecommendationReport, Report};
use std::process::ExitCode;

/// It decides what is read from a live cluster: every candidate policy needs no more.
const READ_POLICY: &str = "{apiVersion: descheduler/v1alpha2, kind: DeschedulerPolicy, profiles: [
  {name: read, plugins: {balance: {enabled: [ConsolidateNodes]}}, pluginConfig: [{name: ConsolidateNodes}]}]}";

pub(crate) fn run(
    RecommendArgs { source, node_cost, write_policy, output }: RecommendArgs,
) -> anyhow::Result<ExitCode> {
    let policy = policy::parse("the policy of recommend", READ_POLICY)?.policy;
    let observation = source.read(&policy)?;
    let recommendation = with_progress("Simulating policies".to_owned(), || {
        simulation::recommend(observation.input(&policy), &node_cost)
    })?;
    if let Some(path) = write_policy {
        std::fs::write(&path, &recommendation.policy_text)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    print(|out| RecommendationReport::new(&recommendation, &observation.notices).write(output.into(), out))
}
