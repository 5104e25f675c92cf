//! Sends traces to an OpenTelemetry collector, over gRPC.

use crate::cli::TracingArgs;
use anyhow::Context;
use opentelemetry::KeyValue;
use opentelemetry_otlp::{
    SpanExporter, WithExportConfig, WithTonicConfig,
    tonic_types::transport::{Certificate, ClientTlsConfig},
};
use opentelemetry_sdk::{
    Resource,
    trace::{Sampler, SdkTracerProvider},
};

/// Returns `None` if no collector is configured. Must be called within the runtime that will drive the connection.
pub(crate) fn init(args: &TracingArgs) -> anyhow::Result<Option<SdkTracerProvider>> {
    if args.otel_collector_endpoint.is_empty() {
        return Ok(None);
    }
    let exporter = match build_exporter(args) {
        Err(error) if args.otel_fallback_no_op_on_error => {
            tracing::error!(err = format!("{error:#}"), "No traces are sent");
            return Ok(None);
        }
        other => other?,
    };
    let namespace = Some(&args.otel_trace_namespace).filter(|name| !name.is_empty());
    let resource = Resource::builder()
        .with_service_name(args.otel_service_name.clone())
        .with_attributes(namespace.map(|name| KeyValue::new("service.namespace", name.clone())));
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(args.otel_sample_rate))))
        .with_resource(resource.build())
        .build();
    opentelemetry::global::set_tracer_provider(provider.clone());
    Ok(Some(provider))
}

fn build_exporter(
    TracingArgs { otel_collector_endpoint: address, otel_transport_ca_cert: ca_file, .. }: &TracingArgs,
) -> anyhow::Result<SpanExporter> {
    let host = address.split_once("://").map_or(&**address, |(_, host)| host);
    let exporter = SpanExporter::builder().with_tonic();
    let exporter = if ca_file.is_empty() {
        anyhow::ensure!(!address.starts_with("https://"), "a collector with HTTPS needs --otel-transport-ca-cert");
        exporter.with_endpoint(format!("http://{host}"))
    } else {
        let pem = std::fs::read(ca_file).with_context(|| ca_file.clone())?;
        exporter
            .with_endpoint(format!("https://{host}"))
            .with_tls_config(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)))
    };
    exporter.build().with_context(|| format!("cannot send traces to {address}"))
}
