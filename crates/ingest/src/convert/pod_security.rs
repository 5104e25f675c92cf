//! Evaluates the Pod Security Standards, for every level and version at once.

use super::template_source::TemplateSource;
use crate::{
    annotations::APP_ARMOR_PREFIX,
    wire::{
        pod::{Container, VolumeSource},
        security::{SeLinuxOptions, SecurityContext, SecurityProfile},
    },
};
use cluster::{SecurityLevel, SecurityViolation};
use std::ops::Range;

const NEVER: u32 = u32::MAX;
const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// Returns the minor version from which a sysctl counts as safe.
fn get_sysctl_version(name: &str) -> u32 {
    match name.strip_prefix("net.ipv4.") {
        Some("ip_local_port_range" | "tcp_syncookies" | "ping_group_range" | "ip_unprivileged_port_start") => 0,
        Some("ip_local_reserved_ports") => 27,
        Some("tcp_keepalive_time" | "tcp_fin_timeout" | "tcp_keepalive_intvl" | "tcp_keepalive_probes") => 29,
        Some("tcp_rmem" | "tcp_wmem") => 32,
        Some("tcp_slow_start_after_idle" | "tcp_notsent_lowat") => 37,
        None if name == "kernel.shm_rmid_forced" => 0,
        _ => NEVER,
    }
}

/// Returns the minor version from which the options are allowed.
fn get_se_linux_version(options: &SeLinuxOptions) -> u32 {
    match options.kind.as_str() {
        _ if !options.user.is_empty() || !options.role.is_empty() => NEVER,
        "" | "container_t" | "container_init_t" | "container_kvm_t" => 0,
        "container_engine_t" => 31,
        _ => NEVER,
    }
}

fn is_unconfined(profile: &Option<SecurityProfile>) -> bool {
    profile.as_ref().is_some_and(|profile| !matches!(profile.kind.as_str(), "RuntimeDefault" | "Localhost"))
}

fn has_remote_handler(container: &Container) -> bool {
    let probes = [&container.liveness_probe, &container.readiness_probe, &container.startup_probe];
    let hooks = container.lifecycle.get().into_iter().flat_map(|hooks| [&hooks.post_start, &hooks.pre_stop]);
    let mut handlers = probes.into_iter().filter_map(|probe| Some(&probe.get()?.handler)).chain(hooks);
    handlers.any(|handler| !handler.http_get.host.is_empty() || !handler.tcp_socket.host.is_empty())
}

fn is_restricted_volume(source: &VolumeSource) -> bool {
    let allowed_types = VolumeSource {
        empty_dir: source.empty_dir.clone(),
        persistent_volume_claim: source.persistent_volume_claim.clone(),
        ephemeral: source.ephemeral.clone(),
        ..VolumeSource::default()
    };
    // The other allowed types, such as `secret`, are not decoded.
    *source != allowed_types
}

pub(super) fn list_violations(TemplateSource { spec, annotations, .. }: &TemplateSource) -> Box<[SecurityViolation]> {
    let (pod, unset) = (&spec.security_context, SecurityContext::default());
    let containers = spec.containers.iter().chain(&spec.init_containers);
    let contexts = containers.clone().map(|container| container.security_context.get().unwrap_or(&unset));
    let any_container = |predicate: &dyn Fn(&SecurityContext) -> bool| contexts.clone().any(predicate);
    // The versions that exempt Windows pods, and pods in a user namespace, from some controls.
    let windows_exemption = if spec.os.name == "windows" { 25 } else { NEVER };
    let user_namespace_exemption = if spec.host_users == Some(false) { 35 } else { NEVER };

    let has_proc_mount = any_container(&|context| !matches!(context.proc_mount.as_str(), "" | "Default"));
    let has_app_armor_annotation = annotations.iter().any(|(key, value)| {
        key.starts_with(APP_ARMOR_PREFIX)
            && !matches!(value.as_str(), "" | "runtime/default")
            && !value.starts_with("localhost/")
    });
    let se_linux_options = contexts.clone().map(|context| &context.se_linux_options).chain([&pod.se_linux_options]);
    let sysctl_version = pod.sysctls.iter().map(|sysctl| get_sysctl_version(&sysctl.name)).max();
    let baseline = [
        ("hostNetwork", spec.host_network, 0..NEVER),
        ("hostPID", spec.host_pid, 0..NEVER),
        ("hostIPC", spec.host_ipc, 0..NEVER),
        ("hostPath", spec.volumes.iter().any(|volume| volume.source.host_path.is_some()), 0..NEVER),
        (
            "hostPort",
            containers.clone().flat_map(|container| &container.ports).any(|port| port.host_port != 0),
            0..NEVER,
        ),
        ("privileged", any_container(&|context| context.privileged), 0..NEVER),
        (
            "hostProcess",
            pod.windows_options.host_process || any_container(&|context| context.windows_options.host_process),
            0..NEVER,
        ),
        (
            "capabilities",
            any_container(&|context| {
                context.capabilities.add.iter().any(|name| !BASELINE_CAPABILITIES.contains(&name.as_str()))
            }),
            0..NEVER,
        ),
        (
            "appArmorProfile",
            has_app_armor_annotation
                || is_unconfined(&pod.app_armor_profile)
                || any_container(&|context| is_unconfined(&context.app_armor_profile)),
            0..NEVER,
        ),
        (
            "seccompProfile",
            is_unconfined(&pod.seccomp_profile) || any_container(&|context| is_unconfined(&context.seccomp_profile)),
            19..NEVER,
        ),
        ("procMount", has_proc_mount, 0..user_namespace_exemption),
        ("seLinuxOptions", true, 0..se_linux_options.map(get_se_linux_version).max().unwrap_or(0)),
        ("sysctls", true, 0..sysctl_version.unwrap_or(0)),
        ("the host of a probe or hook", containers.clone().any(has_remote_handler), 34..NEVER),
    ];

    let may_run_as_root = pod.run_as_non_root == Some(false)
        || any_container(&|context| context.run_as_non_root.or(pod.run_as_non_root) != Some(true));
    let keeps_capabilities = any_container(&|SecurityContext { capabilities, .. }| {
        capabilities.drop.iter().all(|name| name != "ALL")
            || capabilities.add.iter().any(|name| name != "NET_BIND_SERVICE")
    });
    let restricted = [
        ("a volume's type", spec.volumes.iter().any(|volume| is_restricted_volume(&volume.source)), 0..NEVER),
        (
            "allowPrivilegeEscalation",
            any_container(&|context| context.allow_privilege_escalation != Some(false)),
            8..windows_exemption,
        ),
        ("runAsNonRoot", may_run_as_root, 0..user_namespace_exemption),
        (
            "runAsUser",
            pod.run_as_user == Some(0) || any_container(&|context| context.run_as_user == Some(0)),
            23..user_namespace_exemption,
        ),
        (
            "seccompProfile",
            pod.seccomp_profile.is_none() && any_container(&|context| context.seccomp_profile.is_none()),
            19..windows_exemption,
        ),
        ("capabilities", keeps_capabilities, 22..windows_exemption),
        ("procMount", has_proc_mount, 0..NEVER),
    ];

    let build_violation = |level| {
        move |(field, is_violated, versions): (&'static str, bool, Range<u32>)| {
            (is_violated && !versions.is_empty()).then_some(SecurityViolation { field, level, versions })
        }
    };
    (baseline.into_iter().filter_map(build_violation(SecurityLevel::Baseline)))
        .chain(restricted.into_iter().filter_map(build_violation(SecurityLevel::Restricted)))
        .collect()
}
