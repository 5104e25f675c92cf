//! Spans with the upstream descheduler's names. They are discarded unless the binary has set up an exporter.

use opentelemetry::{
    Context, KeyValue, global,
    trace::{Span, Status, TraceContextExt, Tracer},
};
use planner::{Eviction, StrategyRef};
use std::time::{Duration, SystemTime};

const TRACER: &str = "sigs.k8s.io/descheduler";

/// The span of one cycle, which ends when this is dropped.
pub(crate) struct Trace(Context);

impl Trace {
    pub(crate) fn begin() -> Self {
        Self(Context::new().with_span(global::tracer(TRACER).start("runDeschedulerLoop")))
    }

    pub(crate) fn strategy(&self, origin: &StrategyRef, duration: Duration) {
        let attributes =
            || vec![KeyValue::new("plugin", origin.strategy), KeyValue::new("profile", origin.profile.to_string())];
        self.record_child_span(origin.strategy, duration, attributes, None);
    }

    pub(crate) fn eviction(
        &self,
        Eviction { pod, reason, .. }: &Eviction,
        duration: Duration,
        failure: Option<String>,
    ) {
        let pairs = [
            ("podName", &*pod.key.name),
            ("podNamespace", &pod.key.namespace),
            ("reason", reason),
            ("operation", "evict"),
        ];
        self.record_child_span(
            "EvictPod",
            duration,
            || pairs.map(|(key, value)| KeyValue::new(key, value.to_owned())).into(),
            failure,
        );
    }

    fn record_child_span(
        &self,
        name: &'static str,
        duration: Duration,
        attributes: impl Fn() -> Vec<KeyValue>,
        failure: Option<String>,
    ) {
        if self.0.span().is_recording() {
            let tracer = global::tracer(TRACER);
            let span =
                tracer.span_builder(name).with_start_time(SystemTime::now() - duration).with_attributes(attributes());
            span.start_with_context(&tracer, &self.0).set_status(failure.map_or(Status::Unset, Status::error));
        }
    }
}
