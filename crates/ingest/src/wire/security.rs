//! The fields of a pod that Pod Security admission reads.

use super::field::Text;

wire! {
    struct PodSecurityContext {
        1 => se_linux_options: SeLinuxOptions,
        2 => run_as_user: Option<i64>,
        3 => run_as_non_root: Option<bool>,
        7 => sysctls: Vec<NamedEntry>,
        8 => windows_options: WindowsOptions,
        10 => seccomp_profile: Option<SecurityProfile>,
        11 => app_armor_profile: Option<SecurityProfile>,
    }

    struct SecurityContext {
        1 => capabilities: Capabilities,
        2 => privileged: bool,
        3 => se_linux_options: SeLinuxOptions,
        4 => run_as_user: Option<i64>,
        5 => run_as_non_root: Option<bool>,
        7 => allow_privilege_escalation: Option<bool>,
        9 => proc_mount: Text,
        10 => windows_options: WindowsOptions,
        11 => seccomp_profile: Option<SecurityProfile>,
        12 => app_armor_profile: Option<SecurityProfile>,
    }

    struct Capabilities {
        1 => add: Vec<Text>,
        2 => drop: Vec<Text>,
    }

    struct SeLinuxOptions {
        1 => user: Text,
        2 => role: Text,
        3 => #[serde(rename = "type")] kind: Text,
    }

    struct WindowsOptions {
        4 => host_process: bool,
    }

    struct SecurityProfile {
        1 => #[serde(rename = "type")] kind: Text,
    }

    /// A sysctl or an operating system.
    struct NamedEntry {
        1 => name: Text,
    }

    struct Lifecycle {
        1 => post_start: Handler,
        2 => pre_stop: Handler,
    }

    struct Handler {
        2 => http_get: HttpGetAction,
        3 => tcp_socket: TcpSocketAction,
    }

    struct HttpGetAction {
        3 => host: Text,
    }

    struct TcpSocketAction {
        2 => host: Text,
    }
}

/// Protobuf nests `handler` as a message, whereas JSON inlines its fields.
#[derive(Clone, PartialEq, Default, serde::Deserialize, serde::Serialize)]
#[serde(transparent)]
pub(crate) struct Probe {
    pub(crate) handler: Handler,
}

impl_protobuf_fields!(Probe { 1 => handler, });
