//! Log lines in the text and JSON formats of klog, which existing alerts and parsers expect.

use crate::cli::LoggingArgs;
use serde_json::{Value, json};
use std::{fmt, sync::LazyLock};
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    prelude::*,
    registry::LookupSpan,
};

const DEBUG_VERBOSITY: u32 = 4;

static PROCESS_ID: LazyLock<u32> = LazyLock::new(std::process::id);

/// A command that `prints_progress` logs only errors, unless a verbosity is set.
pub(crate) fn init(args: &LoggingArgs, prints_progress: bool) {
    let level = match args.v {
        DEBUG_VERBOSITY.. => Level::DEBUG,
        0 if prints_progress => Level::ERROR,
        _ => Level::INFO,
    };
    let layer = tracing_subscriber::fmt::layer()
        .event_format(KlogFormatter { is_json: args.is_json() })
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    // Log lines from dependencies are filtered out, because they could contain tokens.
    tracing_subscriber::registry().with(layer.with_filter(Targets::new().with_target("descheduler", level))).init();
}

struct KlogFormatter {
    is_json: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for KlogFormatter
{
    fn format_event(&self, _: &FmtContext<S, N>, mut line: Writer, event: &Event) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let metadata = event.metadata();
        let severity = match *metadata.level() {
            Level::ERROR => 'E',
            Level::WARN => 'W',
            _ => 'I',
        };
        let file = metadata.file().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let (time, caller) = (jiff::Timestamp::now(), format_args!("{file}:{}", metadata.line().unwrap_or(0)));
        if self.is_json {
            return writeln!(line, "{}", fields.into_json(time, caller.to_string(), *metadata.level()));
        }
        write!(
            line,
            "{severity}{} {:>7} {caller}] {}",
            time.strftime("%m%d %H:%M:%S%.6f"),
            *PROCESS_ID,
            fields.message
        )?;
        for (key, value) in &fields.pairs {
            write!(line, " {key}={value}")?;
        }
        writeln!(line)
    }
}

/// An event's fields as JSON values, whose escaping keeps any text on one line.
#[derive(Default)]
struct Fields {
    message: Value,
    pairs: Vec<(&'static str, Value)>,
}

impl Fields {
    /// As in klog, an error is a line without the `v` key.
    fn into_json(self, time: jiff::Timestamp, caller: String, level: Level) -> Value {
        let mut line = json!({ "ts": time.as_microsecond() as f64 / 1000.0, "caller": caller, "msg": self.message });
        if level != Level::ERROR {
            line["v"] = if level == Level::DEBUG { DEBUG_VERBOSITY } else { 0 }.into();
        }
        for (key, value) in self.pairs {
            line[key] = match value.as_str().and_then(|text| text.split_once('/')) {
                Some((namespace, name)) if key == "pod" => json!({ "name": name, "namespace": namespace }),
                _ => value,
            };
        }
        line
    }

    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        match field.name() {
            "message" => self.message = value.into(),
            name => self.pairs.push((name, value.into())),
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }
}
