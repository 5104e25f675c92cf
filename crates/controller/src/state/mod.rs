//! Keeps the history in one ConfigMap, so that it outlives the process.

mod document;

pub(crate) use document::Document;

use crate::{Api, Error, api::retry_transient};
use cluster::{InternedString, ManagedTaint, Seconds};
use document::VERSION;
use http::Method;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use planner::PersistedState;
use serde_json::{Value, json};
use tracing::warn;

const KEY: &str = "state.json";
const MAX_CONFLICT_RETRIES: u32 = 3;

pub(crate) struct State {
    pub(crate) history: PersistedState,
    pub(crate) namespace: String,
    pub(crate) name: String,
    api: Api,
    /// As last read or written. An update keeps its metadata, which Helm may own, and sends its resourceVersion.
    config_map: Option<ConfigMap>,
    /// The decoded content of `config_map`.
    stored: Document,
    is_persistent: bool,
    has_warned: bool,
}

impl State {
    /// `reference` is `NAME` or `NAMESPACE/NAME`. The history is empty until `refresh` succeeds.
    pub(crate) fn new(api: &Api, reference: &str) -> Self {
        let (namespace, name) = reference.split_once('/').unwrap_or((api.namespace(), reference));
        let history = PersistedState::default();
        Self {
            stored: Document::from(&history),
            history,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            api: api.clone(),
            config_map: None,
            is_persistent: false,
            has_warned: false,
        }
    }

    /// The ConfigMap's name identifies the installation.
    pub(crate) fn owner(&self) -> InternedString {
        ManagedTaint::encode_owner(&self.format_reference())
    }

    /// False if RBAC denies access to the ConfigMap, or a later release wrote it.
    pub(crate) fn is_persistent(&self) -> bool {
        self.is_persistent
    }

    /// Reads the ConfigMap, and replaces the history if another writer has changed it. A 403 is not an error.
    pub(crate) async fn refresh(&mut self) -> Result<(), Error> {
        if let Some(history) = self.read_changes().await? {
            self.history = PersistedState { rotation_offset: self.history.rotation_offset, ..history };
        }
        Ok(())
    }

    /// Returns the stored history if it differs from the one last read or written.
    async fn read_changes(&mut self) -> Result<Option<PersistedState>, Error> {
        let path = self.build_object_path();
        let config_map = match retry_transient(async || self.api.get::<ConfigMap>("get configmaps", &path).await).await
        {
            Ok(config_map) => Some(config_map),
            Err(error) if error.code() == Some(404) => None,
            Err(error) if error.code() == Some(403) => {
                self.disable_persistence(&error.to_string());
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let text = get_text(config_map.as_ref());
        let version = text.and_then(|text| serde_json::from_str::<Value>(text).ok()?["version"].as_u64());
        if let Some(version) = version.filter(|&version| version > VERSION) {
            self.disable_persistence(&format!(
                "the state has format {version}, from a later release, and is left as it is"
            ));
            return Ok(None);
        }
        let changed = (text != get_text(self.config_map.as_ref())).then(|| self.decode_history(text));
        if let Some(history) = &changed {
            self.stored = Document::from(history);
        }
        (self.config_map, self.is_persistent) = (config_map, true);
        Ok(changed)
    }

    fn decode_history(&self, text: Option<&str>) -> PersistedState {
        match text.map(serde_json::from_str::<Document>) {
            Some(Ok(document)) => document.into(),
            Some(Err(error)) => {
                warn!(configMap = self.format_reference(), err = %error, "The state is damaged, so it starts afresh");
                PersistedState::default()
            }
            None => PersistedState::default(),
        }
    }

    /// Writes the history if it has changed, and returns whether the ConfigMap now holds it.
    pub(crate) async fn save(&mut self, now: Seconds) -> bool {
        self.history.remove_expired(now);
        self.is_persistent && (Document::from(&self.history) == self.stored || self.write_and_report().await)
    }

    /// Writes even an empty history, to find out whether that is permitted.
    pub(crate) async fn initialize(&mut self) {
        if self.is_persistent && get_text(self.config_map.as_ref()).is_none() {
            self.write_and_report().await;
        }
    }

    async fn write_and_report(&mut self) -> bool {
        let result = self.write_with_merge().await;
        match &result {
            Err(error) if error.code() == Some(403) => self.disable_persistence(&error.to_string()),
            Err(error) => warn!(configMap = self.format_reference(), err = %error, "Failed to save the state"),
            Ok(()) => {}
        }
        result.is_ok()
    }

    async fn write_with_merge(&mut self) -> Result<(), Error> {
        let mut retries_left = MAX_CONFLICT_RETRIES;
        loop {
            match self.write().await {
                Err(error) if matches!(error.code(), Some(404 | 409)) && retries_left > 0 => {
                    if let Some(other) = self.read_changes().await? {
                        self.history.merge(other);
                    }
                    if !self.is_persistent {
                        return Err(error);
                    }
                    retries_left -= 1;
                }
                result => return result,
            }
        }
    }

    async fn write(&mut self) -> Result<(), Error> {
        let (action, method, path) = match self.config_map {
            Some(_) => ("update configmaps", Method::PUT, self.build_object_path()),
            None => ("create configmaps", Method::POST, self.build_collection_path()),
        };
        let mut config_map = self.config_map.clone().unwrap_or_else(|| {
            let labels = [("app.kubernetes.io/managed-by".to_owned(), "descheduler".to_owned())].into();
            let metadata = ObjectMeta { name: Some(self.name.clone()), labels: Some(labels), ..Default::default() };
            ConfigMap { metadata, ..Default::default() }
        });
        let document = Document::from(&self.history);
        config_map.data.get_or_insert_default().insert(KEY.to_owned(), json!(document).to_string());
        let written =
            retry_transient(async || self.api.write(action, method.clone(), &path, &config_map).await).await?;
        (self.config_map, self.stored) = (Some(written), document);
        Ok(())
    }

    fn disable_persistence(&mut self, cause: &str) {
        self.is_persistent = false;
        if !std::mem::replace(&mut self.has_warned, true) {
            warn!(
                configMap = self.format_reference(),
                err = cause,
                "Backoffs and the node rotation are kept in memory only"
            );
            self.history.rotation_offset = fastrand::usize(..);
        }
    }

    fn format_reference(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    fn build_collection_path(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps", self.namespace)
    }

    fn build_object_path(&self) -> String {
        format!("{}/{}", self.build_collection_path(), self.name)
    }
}

fn get_text(config_map: Option<&ConfigMap>) -> Option<&str> {
    config_map?.data.as_ref()?.get(KEY).map(String::as_str)
}
