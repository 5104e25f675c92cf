//! Queries Prometheus for the utilization of each node.

use crate::{Api, Error, api::REQUEST_TIMEOUT, redaction::describe_root_cause};
use k8s_openapi::api::core::v1::Secret;
use policy::{Prometheus, SecretReference};
use reqwest::{Certificate, Client, ClientBuilder, Response, StatusCode, Url, redirect};
use serde::Deserialize;
use std::{collections::BTreeMap, fs, path::Path};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const TOKEN_KEY: &str = "prometheusAuthToken";
const MAX_RESPONSE_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum ResponseBody {
    Success {
        data: Data,
        #[serde(default)]
        warnings: Vec<String>,
    },
    Error {
        error: String,
    },
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Sample>),
}

#[derive(Deserialize)]
struct Sample {
    metric: Labels,
    value: (f64, String),
}

#[derive(Deserialize)]
struct Labels {
    instance: Option<String>,
}

/// The value of a query for each node. The token is read anew each time, since it may have been rotated.
pub(crate) async fn query(api: &Api, server: &Prometheus, query: &str) -> Result<BTreeMap<String, f64>, Error> {
    let url = Url::parse(&format!("{}/api/v1/query", server.url.trim_end_matches('/')));
    let mut url = url.map_err(|error| Error::Prometheus(format!("its url is wrong: {error}")))?;
    url.query_pairs_mut().append_pair("query", query);
    let identity = PodIdentity::read(Path::new(SERVICE_ACCOUNT));
    let secret_token = match &server.token {
        Some(secret) => Some(read_secret_token(api, secret).await?),
        None => None,
    };
    // A server may quote the request in its error message.
    let tokens = || secret_token.iter().chain(&identity.token);
    let redact_tokens = |cause: String| tokens().fold(cause, |cause, token| cause.replace(token, "<token>"));
    let result = match send_query(&url, secret_token.as_deref(), &identity, Client::builder).await {
        Ok(response) => read_body(response).await.and_then(|(status, body)| parse_response(status, &body)),
        Err(error) => Err(describe_error(error)),
    };
    let (values, warnings) = result.map_err(|cause| Error::Prometheus(redact_tokens(cause)))?;
    warnings
        .into_iter()
        .for_each(|warning| tracing::warn!(warning = redact_tokens(warning), "Prometheus gave a warning"));
    Ok(values)
}

async fn read_secret_token(api: &Api, SecretReference { namespace, name }: &SecretReference) -> Result<String, Error> {
    let secret: Secret = api.get("get secrets", &format!("/api/v1/namespaces/{namespace}/secrets/{name}")).await?;
    let token = secret.data.and_then(|mut data| String::from_utf8(data.remove(TOKEN_KEY)?.0).ok());
    let token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    token.ok_or_else(|| Error::Prometheus(format!("the Secret {namespace}/{name} has no {TOKEN_KEY}")))
}

/// The credentials that the kubelet mounts into the pod.
struct PodIdentity {
    token: Option<String>,
    /// The cluster's CA, and OpenShift's service CA.
    authorities: Vec<Certificate>,
}

impl PodIdentity {
    fn read(directory: &Path) -> Self {
        let token = fs::read_to_string(directory.join("token")).ok().map(|token| token.trim().to_owned());
        let bundles = ["ca.crt", "service-ca.crt"].into_iter().filter_map(|name| fs::read(directory.join(name)).ok());
        let authorities = bundles.flat_map(|pem| Certificate::from_pem_bundle(&pem).unwrap_or_default()).collect();
        Self { token: token.filter(|token| !token.is_empty()), authorities }
    }
}

/// The service account token permits evictions, so it goes only to a server that the cluster's own CA has certified.
/// `build_public_client` must trust the public CAs.
async fn send_query(
    url: &Url,
    secret_token: Option<&str>,
    identity: &PodIdentity,
    build_public_client: impl Fn() -> ClientBuilder,
) -> reqwest::Result<Response> {
    let send = async |builder: ClientBuilder, token: Option<&str>| {
        let request = builder.redirect(redirect::Policy::none()).timeout(REQUEST_TIMEOUT).build()?.get(url.clone());
        token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send().await
    };
    let authorities = identity.authorities.clone();
    if secret_token.is_some() {
        return send(build_public_client().tls_certs_merge(authorities), secret_token).await;
    }
    // The public CAs go first, because the cluster's bundle may contain one of them.
    match send(build_public_client(), None).await {
        Err(error)
            if (error.is_connect() || error.is_builder()) && url.scheme() == "https" && !authorities.is_empty() =>
        {
            send(Client::builder().tls_certs_only(authorities), identity.token.as_deref()).await
        }
        result => result,
    }
}

fn describe_error(error: reqwest::Error) -> String {
    describe_root_cause(&error.without_url())
}

async fn read_body(mut response: Response) -> Result<(StatusCode, Vec<u8>), String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe_error)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_RESPONSE_BYTES {
            return Err(format!(
                "its answer is over {} MiB: the query must give one sample for each node",
                MAX_RESPONSE_BYTES >> 20
            ));
        }
    }
    Ok((response.status(), body))
}

/// The value for each node, and the server's warnings.
fn parse_response(status: StatusCode, body: &[u8]) -> Result<(BTreeMap<String, f64>, Vec<String>), String> {
    let (samples, warnings) = match serde_json::from_slice(body) {
        Ok(ResponseBody::Error { error }) => return Err(error),
        _ if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            return Err(format!("it answered {status}: give it a token that it accepts in authToken"));
        }
        _ if !status.is_success() => return Err(format!("it answered {status}")),
        Ok(ResponseBody::Success { data: Data::Vector(samples), warnings }) => (samples, warnings),
        Err(error) => return Err(format!("the query must give an instant vector: {error}")),
    };
    let (mut values, mut ambiguous) = (BTreeMap::new(), Vec::new());
    for (node, text) in samples.into_iter().filter_map(|sample| Some((sample.metric.instance?, sample.value.1))) {
        ambiguous.extend(values.insert(node.clone(), text.parse().unwrap_or(f64::NAN)).map(|_| node));
    }
    values.retain(|node, value| value.is_finite() && !ambiguous.contains(node));
    Ok((values, warnings))
}

#[cfg(test)]
mod tests {
    use super::*;
    use testbed::{Certificates, MockServer, Protocol};

    #[test]
    fn the_service_account_token_goes_only_to_a_server_of_the_cluster_ca() {
        let [cluster, public, unknown] = [(); 3].map(|()| Certificates::generate());
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("token"), "secret\n").unwrap();
        fs::write(directory.path().join("ca.crt"), format!("{}{}", cluster.authority, public.authority)).unwrap();
        let identity = PodIdentity::read(directory.path());
        let public_authority = Certificate::from_pem(public.authority.as_bytes()).unwrap();
        let build_public_client = || Client::builder().tls_certs_only([public_authority.clone()]);

        for (scheme, protocol, secret_token, expected) in [
            ("https", Protocol::Https(&cluster), None, &["Bearer secret"][..]),
            ("https", Protocol::Https(&public), None, &[""]),
            ("https", Protocol::Https(&public), Some("own"), &["Bearer own"]),
            ("https", Protocol::Https(&unknown), None, &[]),
            ("http", Protocol::Http, None, &[""]),
        ] {
            let server = MockServer::start(protocol, |_| String::new());
            let url = format!("{scheme}://127.0.0.1:{}", server.port).parse().unwrap();

            let result =
                crate::runtime().unwrap().block_on(send_query(&url, secret_token, &identity, build_public_client));

            let headers: Vec<_> = server.heard().into_iter().map(|request| request.authorization).collect();
            assert_eq!(headers, expected, "{result:?}");
        }
    }

    #[test]
    fn node_without_exactly_one_finite_value_is_omitted() {
        let sample = |(node, value)| format!(r#"{{"metric":{{"instance":"{node}"}},"value":[1.5,"{value}"]}}"#);
        let samples = [("a", "0.25"), ("b", "NaN"), ("c", "0.1"), ("c", "0.9")].map(sample).join(",");
        let body = format!(r#"{{"status":"success","data":{{"resultType":"vector","result":[{samples}]}}}}"#);
        assert_eq!(parse_response(StatusCode::OK, body.as_bytes()), Ok(([("a".to_owned(), 0.25)].into(), Vec::new())));
    }

    #[test]
    fn server_errors_and_warnings_are_returned() {
        let timeout = br#"{"status":"error","errorType":"timeout","error":"query timed out"}"#;
        assert_eq!(parse_response(StatusCode::SERVICE_UNAVAILABLE, timeout), Err("query timed out".to_owned()));
        assert_eq!(parse_response(StatusCode::BAD_GATEWAY, b"<html>"), Err("it answered 502 Bad Gateway".to_owned()));
        let partial = br#"{"status":"success","data":{"resultType":"vector","result":[]},"warnings":["no store"]}"#;
        assert_eq!(parse_response(StatusCode::OK, partial).unwrap().1, ["no store"]);
    }
}
