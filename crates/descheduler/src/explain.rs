//! `descheduler explain`

use crate::{
    cli::ExplainArgs,
    source::{collect_notices, load_policy},
    terminal::{print, with_progress},
};
use anyhow::anyhow;
use cluster::{Cluster, NamespacedName};
use report::{NodeReport, PodReport, Report};
use std::process::ExitCode;

pub(crate) fn run(args: ExplainArgs) -> anyhow::Result<ExitCode> {
    let loaded = load_policy(args.policy_config_file.as_deref())?;
    let observation = args.source.read(&loaded.policy)?;
    let (input, notices, format) =
        (observation.input(&loaded.policy), collect_notices(&loaded, observation), args.output.into());
    let key = match (args.subject.split_once('/'), args.namespace.as_deref()) {
        (Some(("node" | "nodes", name)), _) => {
            let explanation = with_progress("Planning".to_owned(), || planner::explain_node(input, name));
            let explanation = explanation.ok_or_else(|| build_node_not_found_error(&observation.cluster, name))?;
            return print(|out| NodeReport::new(&explanation, &observation.cluster, &notices).write(format, out));
        }
        (Some(("pod" | "pods", name)), Some(namespace)) | (Some((namespace, name)), _) => {
            NamespacedName::new(&namespace.into(), name)
        }
        (None, namespace) => NamespacedName::new(&namespace.unwrap_or("default").into(), &args.subject),
    };
    let explanation = with_progress("Planning".to_owned(), || planner::explain_pod(input, &key));
    let explanation = explanation
        .ok_or_else(|| build_not_found_error("pod", &key, observation.cluster.pods.iter().map(|pod| &pod.key)))?;
    print(|out| PodReport::new(&explanation, &notices).write(format, out))
}

pub(crate) fn build_node_not_found_error(cluster: &Cluster, name: &str) -> anyhow::Error {
    build_not_found_error("node", &NamespacedName::cluster_scoped(name), cluster.nodes.iter().map(|node| &node.key))
}

fn build_not_found_error<'k>(
    kind: &str,
    requested: &NamespacedName,
    known: impl Iterator<Item = &'k NamespacedName>,
) -> anyhow::Error {
    let known: Vec<_> = known.collect();
    let list_same_namespace = || known.iter().filter(|key| key.namespace == requested.namespace);
    let find_misspelled = || {
        let name = policy::find_nearest(&requested.name, list_same_namespace().map(|key| &*key.name))?;
        list_same_namespace().find(|key| *key.name == *name)
    };
    let suggestion = (known.iter().find(|key| key.name == requested.name))
        .or_else(|| list_same_namespace().find(|key| key.name.starts_with(&*requested.name)))
        .or_else(find_misspelled);
    let hint = suggestion.map(|key| format!(": did you mean {:?}?", key.to_string())).unwrap_or_default();
    anyhow!("there is no {kind} {:?}{hint}", requested.to_string())
}
