//! Writes objects directly to etcd, which is many times faster than two API requests for each.

use crate::{Client, ControlPlane, get_string, wait_until};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

/// etcd allows up to 128 operations in a transaction.
const BATCH_SIZE: usize = 100;

fn build_etcd_key(object: &Value) -> String {
    let collection = Client::get_collection_path(object);
    let resource = if object["kind"] == "Node" { "minions" } else { collection.rsplit('/').next().unwrap() };
    let parts =
        ["/registry", resource, get_string(object, "/metadata/namespace"), get_string(object, "/metadata/name")];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}

impl ControlPlane {
    /// Writes `objects` without validation, overwriting any with the same key.
    pub fn write_to_etcd(&self, objects: impl Iterator<Item = Value>) {
        let send_transaction = |operations: Vec<Value>| {
            let request = self.api.http.post(format!("{}/v3/kv/txn", self.etcd.0));
            request.body(json!({ "success": operations }).to_string()).send()?.error_for_status()?.bytes()
        };
        wait_until("etcd is ready", || send_transaction(Vec::new()).is_ok());
        let mut puts = objects.map(|object| {
            let [key, value] = [build_etcd_key(&object), object.to_string()].map(|plain| BASE64_STANDARD.encode(plain));
            json!({ "request_put": { "key": key, "value": value } })
        });
        while let batch @ [_, ..] = &puts.by_ref().take(BATCH_SIZE).collect::<Vec<_>>()[..] {
            send_transaction(batch.to_vec()).unwrap();
        }
    }
}
