//! Starts and stops the control plane's processes, and reads the audit log.

use crate::{
    Client, Process, build_https_client, find_free_port, get_string, permissions::MAX_USERS, program, wait_until,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::AtomicUsize,
};
use tempfile::TempDir;

/// A CA certificate, and a serving certificate for 127.0.0.1 that it signed, in PEM format.
pub struct Certificates {
    /// The CA certificate.
    pub authority: String,
    /// The serving certificate.
    pub certificate: String,
    /// The private key of the serving certificate.
    pub key: String,
}

impl Certificates {
    /// Generates a new CA and serving certificate.
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority);
        Self { authority: authority.pem(), certificate: certificate.unwrap().pem(), key: key.serialize_pem() }
    }
}

/// An entry of the API server's audit log. Requests by the administrator are not logged.
#[derive(Clone, Debug, PartialEq)]
pub struct AuditEvent {
    /// The authenticated user name.
    pub user: String,
    /// The RBAC verb, such as `list`.
    pub verb: String,
    /// The resource and any subresource, such as `pods/eviction`.
    pub resource: String,
    /// The object's namespace, or an empty string.
    pub namespace: String,
    /// The object's name, or an empty string.
    pub name: String,
    /// The HTTP status code of the response.
    pub code: u64,
}

/// etcd and kube-apiserver and, optionally, kube-scheduler and kube-controller-manager. All are killed on drop.
pub struct ControlPlane {
    /// The administrator's client.
    pub api: Client,
    /// The API server's port.
    pub port: u16,
    /// The API server's CA and serving certificate.
    pub certificates: Certificates,
    /// The API server's `GOMEMLIMIT`, applied at its next start.
    pub api_server_memory_mib: Option<usize>,
    pub(crate) user_count: AtomicUsize,
    components: Vec<Process>,
    server: Option<Process>,
    pub(crate) etcd: (String, Process),
    directory: TempDir,
}

impl ControlPlane {
    /// Starts etcd and the API server, and creates `objects`.
    pub fn start(objects: impl IntoIterator<Item = Value, IntoIter: Send>) -> Self {
        let mut control_plane = Self::start_etcd();
        control_plane.start_api_server();
        control_plane.api.create_all(objects);
        control_plane
    }

    /// Starts only etcd, so that it can be populated before the API server starts.
    pub fn start_etcd() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let [client_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", find_free_port()));
        let etcd = Process::start(Command::new(program("etcd")).current_dir(&directory).args([
            "--unsafe-no-fsync".to_owned(),
            "--quota-backend-bytes=8000000000".to_owned(),
            format!("--listen-client-urls={client_url}"),
            format!("--advertise-client-urls={client_url}"),
            format!("--listen-peer-urls={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster=default={peer_url}"),
        ]));
        let (port, certificates) = (find_free_port(), Certificates::generate());
        let api = Client {
            http: build_https_client(Some(&certificates.authority)),
            server: format!("https://127.0.0.1:{port}"),
            token: "admin".to_owned(),
        };
        let (api_server_memory_mib, user_count, components, server) = Default::default();
        let control_plane = Self {
            api,
            port,
            certificates,
            api_server_memory_mib,
            user_count,
            components,
            server,
            etcd: (client_url, etcd),
            directory,
        };

        let tokens: String = (0..MAX_USERS).map(|user| format!("user-{user},user-{user},user-{user}\n")).collect();
        control_plane.write_file("tokens", &format!("admin,admin,admin,system:masters\n{tokens}"));
        control_plane.write_file("ca.pem", &control_plane.certificates.authority);
        control_plane.write_file("cert.pem", &control_plane.certificates.certificate);
        control_plane.write_file("key.pem", &control_plane.certificates.key);
        let rules = json!([{ "level": "None", "userGroups": ["system:masters"] }, { "level": "Metadata" }]);
        let audit = json!({ "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules });
        control_plane.write_file("audit.json", &audit.to_string());
        control_plane
    }

    /// The temporary directory that holds the control plane's files.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Atomically replaces the file `name` in the directory, as the kubelet does in a volume, and returns its path.
    pub fn write_file(&self, name: &str, content: &str) -> PathBuf {
        let (path, temporary_path) = (self.directory().join(name), self.directory().join(format!(".{name}")));
        fs::write(&temporary_path, content).and_then(|()| fs::rename(&temporary_path, &path)).unwrap();
        path
    }

    /// Kills the API server with SIGKILL.
    pub fn kill_api_server(&mut self) {
        self.server = None;
    }

    /// Kills kube-scheduler and kube-controller-manager.
    pub fn kill_components(&mut self) {
        self.components.clear();
    }

    /// Starts the API server, and waits until it is ready.
    pub fn start_api_server(&mut self) {
        let mut command = Command::new(program("kube-apiserver"));
        command.envs(self.api_server_memory_mib.map(|mib| ("GOMEMLIMIT", format!("{mib}MiB"))));
        self.server = Some(Process::start(command.current_dir(&self.directory).args([
            &format!("--etcd-servers={}", self.etcd.0),
            &format!("--secure-port={}", self.port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=cert.pem",
            "--tls-private-key-file=key.pem",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-account-key-file=cert.pem",
            "--service-account-signing-key-file=key.pem",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
            "--audit-log-maxsize=10000",
        ])));
        wait_until("the API server is ready", || {
            ["/readyz", "/api/v1/namespaces/default"].iter().all(|path| self.api.try_get(path).is_some())
        });
    }

    /// Starts kube-scheduler, and waits until it schedules. `profile` is a KubeSchedulerConfiguration profile.
    pub fn start_scheduler(&mut self, profile: Value) {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": { "kubeconfig": self.write_kubeconfig("admin", self.port), "qps": 500, "burst": 500 },
            "leaderElection": { "leaderElect": false },
            "podMaxBackoffSeconds": 1,
            "profiles": [profile],
        });
        let mut command = Command::new(program("kube-scheduler"));
        command.arg("--secure-port=0").arg("--config").arg(self.write_file("scheduler.json", &config.to_string()));
        self.components.push(Process::start(&mut command));
        let container = json!({ "name": "main", "image": "probe" });
        let spec = json!({ "containers": [container], "nodeSelector": { "no-node": "has-this" } });
        self.wait_for_reconcile(json!({ "apiVersion": "v1", "kind": "Pod", "spec": spec }), "/status/conditions/0");
    }

    /// Starts the ReplicaSet, StatefulSet and disruption controllers, and waits until the first two reconcile.
    pub fn start_controllers(&mut self) {
        self.start_controllers_with(&[]);
    }

    /// Like [`Self::start_controllers`], with further controllers.
    pub fn start_controllers_with(&mut self, names: &[&str]) {
        let names = [&["replicaset", "statefulset", "disruption"], names].concat().join(",");
        let mut command = Command::new(program("kube-controller-manager"));
        command.arg("--kubeconfig").arg(self.write_kubeconfig("admin", self.port)).args([
            "--secure-port=0",
            "--leader-elect=false",
            &format!("--controllers={names}"),
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]);
        self.components.push(Process::start(&mut command));
        let labels = json!({ "app": "probe" });
        let pod = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "main", "image": "probe" }] } });
        let spec = json!({ "replicas": 0, "selector": { "matchLabels": labels }, "template": pod });
        for kind in ["ReplicaSet", "StatefulSet"] {
            self.wait_for_reconcile(
                json!({ "apiVersion": "apps/v1", "kind": kind, "spec": spec }),
                "/status/observedGeneration",
            );
        }
    }

    /// Creates `probe`, waits until a component has set the field at `pointer`, and deletes it.
    fn wait_for_reconcile(&self, mut probe: Value, pointer: &str) {
        probe["metadata"] = json!({ "namespace": "default", "name": "probe" });
        let path = Client::get_object_path(&self.api.create(&probe));
        wait_until("a component has updated the probe object", || {
            self.api.try_get(&path).is_some_and(|object| object.pointer(pointer).is_some())
        });
        self.api.request("DELETE", &path, &Value::Null);
    }

    /// Writes a kubeconfig, and returns its path. `port` is that of the API server or of a proxy for it.
    pub fn write_kubeconfig(&self, token: &str, port: u16) -> PathBuf {
        let server = format!("https://127.0.0.1:{port}");
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority": self.directory().join("ca.pem") } }],
            "users": [{ "name": "test", "user": { "token": token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        });
        self.write_file(&format!("kubeconfig-{}", fastrand::u64(..)), &config.to_string())
    }

    /// Returns the audit log's entries, in order.
    pub fn read_audit_log(&self) -> Vec<AuditEvent> {
        let log = fs::read_to_string(self.directory().join("audit.log")).unwrap_or_default();
        let parse_event = |entry: Value| AuditEvent {
            user: get_string(&entry, "/user/username").to_owned(),
            verb: get_string(&entry, "/verb").to_owned(),
            resource: match get_string(&entry, "/objectRef/subresource") {
                "" => get_string(&entry, "/objectRef/resource").to_owned(),
                subresource => format!("{}/{subresource}", get_string(&entry, "/objectRef/resource")),
            },
            namespace: get_string(&entry, "/objectRef/namespace").to_owned(),
            name: get_string(&entry, "/objectRef/name").to_owned(),
            code: entry["responseStatus"]["code"].as_u64().unwrap_or(0),
        };
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).map(parse_event).collect()
    }

    /// Returns the pod name of each eviction that the API server accepted, in order.
    pub fn list_evicted_pods(&self) -> Vec<String> {
        let events = self.read_audit_log().into_iter();
        events.filter(|event| event.resource == "pods/eviction" && event.code == 201).map(|event| event.name).collect()
    }
}
