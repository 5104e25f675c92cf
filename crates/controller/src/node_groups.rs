//! Reads the minimum sizes of node groups from Cluster Autoscaler's status.

use crate::{Api, Error};
use cluster::NodeGroup;
use k8s_openapi::api::core::v1::ConfigMap;
use policy::AUTOSCALER_STATUS;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    node_groups: Vec<GroupStatus>,
}

#[derive(Deserialize)]
struct GroupStatus {
    name: String,
    health: Health,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Health {
    #[serde(default)]
    min_size: usize,
}

/// Returns no groups if the status is absent, may not be read, or has the free text of an autoscaler before 1.30.
pub(crate) async fn read_node_groups(api: &Api) -> Result<Vec<NodeGroup>, Error> {
    let (namespace, name) = AUTOSCALER_STATUS;
    let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
    let config_map: ConfigMap = match api.get("get configmaps", &path).await {
        Err(error) if matches!(error.code(), Some(403 | 404)) => return Ok(Vec::new()),
        result => result?,
    };
    let status = config_map.data.and_then(|data| serde_saphyr::from_str::<Status>(data.get("status")?).ok());
    let groups = status.into_iter().flat_map(|status| status.node_groups).filter(|group| group.health.min_size > 0);
    Ok(groups.map(|group| NodeGroup { name: group.name, min_size: group.health.min_size }).collect())
}
