//! A blocking API client for tests, authenticated as the cluster administrator.

use reqwest::{
    Certificate, Method,
    blocking::{self, ClientBuilder, Response},
};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    sync::{Mutex, RwLock},
    thread,
    time::Duration,
};

const CREATE_THREAD_COUNT: usize = 8;

pub(crate) fn new_client_builder() -> ClientBuilder {
    blocking::Client::builder().timeout(Duration::from_secs(600))
}

/// Builds a client for servers on loopback. If `ca_pem` is `None`, it accepts any certificate.
pub fn build_https_client(ca_pem: Option<&str>) -> blocking::Client {
    let builder = match ca_pem {
        Some(pem) => new_client_builder().tls_certs_only([Certificate::from_pem(pem.as_bytes()).unwrap()]),
        None => new_client_builder().tls_danger_accept_invalid_certs(true),
    };
    builder.no_proxy().build().unwrap()
}

/// Returns the string at a JSON `pointer`, or an empty string if there is none.
pub fn get_string<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// A JSON client for the API server, with administrator permissions.
#[derive(Clone)]
pub struct Client {
    pub(crate) http: blocking::Client,
    pub(crate) server: String,
    pub(crate) token: String,
}

impl Client {
    /// Sends a GET with the given `accept` header, and returns the response without reading its body.
    pub fn get_response(&self, path: &str, accept: &str) -> reqwest::Result<Response> {
        self.http.get(format!("{}{path}", self.server)).bearer_auth(&self.token).header("accept", accept).send()
    }

    /// Returns a client that authenticates with `token`.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// Sends a request, as a merge patch if `method` is PATCH. The error is the response body or the transport error.
    pub fn try_request(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let media_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let mut request = self.http.request(method.parse::<Method>().unwrap(), format!("{}{path}", self.server));
        if !body.is_null() {
            request = request.header("content-type", media_type).body(body.to_string());
        }
        let response = request.bearer_auth(&self.token).send().map_err(|error| format!("{error:?}"))?;
        let (is_success, body) = (response.status().is_success(), response.text().map_err(|error| error.to_string())?);
        if is_success { Ok(serde_json::from_str(&body).unwrap_or_default()) } else { Err(body) }
    }

    /// Like [`Self::try_request`], but panics on an error.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Value {
        self.try_request(method, path, body).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    /// Returns the object at `path`, or `None` on any error.
    pub fn try_get(&self, path: &str) -> Option<Value> {
        self.try_request("GET", path, &Value::Null).ok()
    }

    /// Returns the items of the list at `path`.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.request("GET", path, &Value::Null)["items"].take()).unwrap()
    }

    /// Applies a JSON merge patch, and returns the updated object.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.request("PATCH", path, &patch)
    }

    /// Deletes a pod without waiting for a kubelet.
    pub fn force_delete_pod(&self, pod: &Value) -> Result<Value, String> {
        let options = json!({ "gracePeriodSeconds": 0, "preconditions": { "uid": pod["metadata"]["uid"] } });
        self.try_request("DELETE", &Self::get_object_path(pod), &options)
    }

    /// Returns the URL path of `object`.
    pub fn get_object_path(object: &Value) -> String {
        format!("{}/{}", Self::get_collection_path(object), get_string(object, "/metadata/name"))
    }

    /// Returns the URL path of the collection of `object`. An object without a kind, such as a list item, is a pod.
    pub fn get_collection_path(object: &Value) -> String {
        let prefix = match object["apiVersion"].as_str() {
            None | Some("v1") => "/api/v1".to_owned(),
            Some(version) => format!("/apis/{version}"),
        };
        let kind = object["kind"].as_str().unwrap_or("Pod").to_lowercase();
        let resource = match kind.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None => format!("{kind}{}", if kind.ends_with("class") { "es" } else { "s" }),
        };
        match get_string(object, "/metadata/namespace") {
            "" => format!("{prefix}/{resource}"),
            namespace => format!("{prefix}/namespaces/{namespace}/{resource}"),
        }
    }

    /// Creates an object including its status, and returns the stored object.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let stored = self.request("POST", &Self::get_collection_path(object), object);
        if object["status"].is_null() || object["kind"] == "Node" {
            return stored;
        }
        self.patch(&format!("{}/status", Self::get_object_path(&stored)), json!({ "status": object["status"] }))
    }

    /// Creates `objects`, the pods concurrently. An owner must precede its pods, whose references get its real UID.
    pub fn create_all(&self, objects: impl IntoIterator<Item = Value, IntoIter: Send>) {
        let (objects, uids) = (Mutex::new(objects.into_iter()), RwLock::new(HashMap::new()));
        let worker = || {
            loop {
                let mut queue = objects.lock().unwrap();
                let Some(mut object) = queue.next() else { return };
                let uid = object["metadata"]["uid"].take();
                if object["kind"] != "Pod" {
                    let stored = self.create(&object);
                    uids.write().unwrap().insert(uid, stored["metadata"]["uid"].clone());
                    continue;
                }
                drop(queue);
                if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0/uid") {
                    *owner = uids.read().unwrap().get(owner).unwrap_or(owner).clone();
                }
                self.create(&object);
            }
        };
        thread::scope(|scope| {
            for _ in 0..CREATE_THREAD_COUNT {
                scope.spawn(worker);
            }
        });
    }
}
