//! Error text without credentials. kube's own messages quote kubeconfig lines, a plugin's stdout and proxy URLs.

use http::Uri;
use kube::{client::AuthError, config::KubeconfigError};
use std::error::Error;

/// Returns the innermost cause, since the outer errors of an HTTP client say little.
pub(crate) fn describe_root_cause(error: &(dyn Error + 'static)) -> String {
    match (describe_sensitive_error(error), error.source()) {
        (Some(description), _) => description,
        (None, Some(source)) => describe_root_cause(source),
        (None, None) => error.to_string(),
    }
}

pub(crate) fn describe_kubeconfig_error(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => format!("failed to parse the kubeconfig{}", describe_yaml_error(error)),
        other => other.to_string(),
    }
}

/// Returns the scheme, host and port of a URL, without its user and password.
pub(crate) fn redact_url(url: &Uri) -> String {
    let scheme = url.scheme_str().map(|scheme| format!("{scheme}://")).unwrap_or_default();
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{scheme}{}{port}", url.host().unwrap_or_default())
}

fn describe_sensitive_error(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(
        kube::Error::ProxyProtocolUnsupported { proxy_url } | kube::Error::ProxyProtocolDisabled { proxy_url, .. },
    ) = error.downcast_ref()
    {
        return Some(format!("the proxy {} uses an unsupported protocol", redact_url(proxy_url)));
    }
    match error.downcast_ref()? {
        // Like kubectl, this shows the plugin's stderr. Its arguments and stdout may hold a token.
        AuthError::AuthExecRun { cmd, out } => {
            let program = cmd.split_whitespace().next().unwrap_or_default();
            let stderr = String::from_utf8_lossy(&out.stderr);
            Some(
                format!("the credential plugin {program} failed ({}) {}", out.status, stderr.trim())
                    .trim_end()
                    .to_owned(),
            )
        }
        AuthError::AuthExecParse(error) => {
            Some(format!("failed to parse the output of the credential plugin{}", describe_yaml_error(error)))
        }
        _ => None,
    }
}

/// Returns the location, and the message up to where it may begin to quote the input.
fn describe_yaml_error(error: &serde_saphyr::Error) -> String {
    let location = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
    let message = error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let cause = message.split(|letter: char| !letter.is_ascii_alphabetic() && letter != ' ').next().unwrap_or_default();
    format!("{}: {}", location.unwrap_or_default(), cause.trim_end().trim_end_matches(" at line"))
}
