//! The CEL expressions that select devices.

use cel::{
    Context, Env, ExecutionError, RuntimeOptions, Value, extensions, extractors::This, objects::Opaque,
    parser::Expression,
};
use cluster::{AttributeValue, Device, InternedString, Quantity};
use semver::Version;
use std::{cmp::Ordering, collections::HashMap, sync::Arc};

/// The API server's limit.
const MAX_EXPRESSION_LENGTH: usize = 10 << 10;
/// Parsing and evaluation are recursive.
const MAX_EXPRESSION_DEPTH: u16 = 24;
/// A device has at most 32 attributes and capacities, so this allows comprehensions nested two deep.
const MAX_ITERATION_COUNT: u64 = 10_000;

/// The two types of Kubernetes' CEL libraries that devices use.
#[derive(Debug, PartialEq, Eq)]
enum OrderedValue {
    Quantity(Quantity),
    Version(Version),
}

impl Opaque for OrderedValue {
    fn runtime_type_name(&self) -> &str {
        match self {
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Version(_) => "kubernetes.Semver",
        }
    }
}

impl OrderedValue {
    fn into_value(self) -> Value {
        Value::Opaque(Arc::new(self))
    }

    fn from_value(value: &Value) -> Result<&Self, ExecutionError> {
        let Value::Opaque(opaque) = value else { return Err(ExecutionError::unsupported_target_type(value.clone())) };
        opaque.downcast_ref().ok_or_else(|| ExecutionError::unsupported_target_type(value.clone()))
    }
}

fn parse_version(text: &str) -> Result<Value, ExecutionError> {
    let version = Version::parse(text).map_err(|error| ExecutionError::function_error("semver", error))?;
    // Build metadata does not affect equality or order.
    Ok(OrderedValue::Version(Version { build: Default::default(), ..version }).into_value())
}

fn parse_quantity(text: Arc<String>) -> Result<Value, ExecutionError> {
    let quantity = text.parse().map_err(|error| ExecutionError::function_error("quantity", error))?;
    Ok(OrderedValue::Quantity(quantity).into_value())
}

fn compare_values(left: &Value, right: &Value) -> Result<Ordering, ExecutionError> {
    match (OrderedValue::from_value(left)?, OrderedValue::from_value(right)?) {
        (OrderedValue::Quantity(left), OrderedValue::Quantity(right)) => Ok(left.cmp(right)),
        (OrderedValue::Version(left), OrderedValue::Version(right)) => Ok(left.cmp(right)),
        _ => Err(ExecutionError::unsupported_target_type(right.clone())),
    }
}

fn get_version_part(value: &Value, index: usize) -> Result<Value, ExecutionError> {
    match OrderedValue::from_value(value)? {
        OrderedValue::Version(version) => Ok(Value::Int([version.major, version.minor, version.patch][index] as i64)),
        OrderedValue::Quantity(_) => Err(ExecutionError::unsupported_target_type(value.clone())),
    }
}

pub(super) struct SelectorEnvironment {
    environment: Arc<Env>,
    context: Context<'static, 'static>,
}

pub(super) struct DeviceSelector {
    expression: Expression,
    /// The domains that the expression names in an index, such as `device.attributes["gpu.example.com"]`.
    domains: Vec<String>,
}

impl SelectorEnvironment {
    pub(super) fn new() -> Self {
        const UNIQUE_NAMES: &str = "the names of the functions are fixed, and distinct from the built-in ones";
        let mut environment = Env::stdlib().with_optional_support(true);
        environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATION_COUNT));
        for extension in [extensions::bindings, extensions::strings, extensions::sets] {
            environment.add_extension(extension).expect(UNIQUE_NAMES);
        }
        let environment = Arc::new(environment);
        let mut context = Context::with_env(environment.clone());
        context.add_function("quantity", parse_quantity).expect(UNIQUE_NAMES);
        context.add_function("semver", |text: Arc<String>| parse_version(&text)).expect(UNIQUE_NAMES);
        type Conversion = fn(Ordering) -> Value;
        let comparisons: [(_, Conversion); 3] = [
            ("compareTo", |order| Value::Int(order as i64)),
            ("isGreaterThan", |order| Value::Bool(order.is_gt())),
            ("isLessThan", |order| Value::Bool(order.is_lt())),
        ];
        for (name, convert) in comparisons {
            let compare = move |This(left): This<Value>, right: Value| compare_values(&left, &right).map(convert);
            context.add_function(name, compare).expect(UNIQUE_NAMES);
        }
        for (index, name) in ["major", "minor", "patch"].into_iter().enumerate() {
            context
                .add_function(name, move |This(value): This<Value>| get_version_part(&value, index))
                .expect(UNIQUE_NAMES);
        }
        Self { environment, context }
    }

    /// Returns None if the expression is invalid, too long or too deeply nested.
    pub(super) fn compile(&self, expression: &str) -> Option<DeviceSelector> {
        let parser = self.environment.parser().max_recursion_depth(MAX_EXPRESSION_DEPTH);
        let parsed = (expression.len() <= MAX_EXPRESSION_LENGTH).then(|| parser.parse(expression).ok())??;
        let indexes = expression.split('[').skip(1).filter_map(|rest| rest.trim_start().strip_prefix(['"', '\'']));
        let domains = indexes.filter_map(|rest| Some(rest.split_once(['"', '\''])?.0.to_owned())).collect();
        Some(DeviceSelector { expression: parsed, domains })
    }

    /// Returns None if the evaluation fails, as it does for a function that is not modelled.
    pub(super) fn evaluate(&self, selector: &DeviceSelector, driver: &InternedString, device: &Device) -> Option<bool> {
        let run = |empty_domains| {
            let mut scope = self.context.new_inner_scope();
            scope.add_variable_from_value("device", build_device_value(driver, device, empty_domains)?);
            if let Ok(Value::Bool(matches)) = Value::resolve(&selector.expression, &scope) {
                Some(matches)
            } else {
                None
            }
        };
        // An absent domain is not `in` its map, yet indexing it gives an empty map.
        run(&[]).or_else(|| run(&selector.domains))
    }
}

/// Splits the name of an attribute or a capacity into its domain, which defaults to `driver`, and its identifier.
pub(super) fn split_name<'a>(name: &'a str, driver: &'a str) -> (&'a str, &'a str) {
    name.split_once('/').unwrap_or((driver, name))
}

fn build_device_value(driver: &InternedString, device: &Device, empty_domains: &[String]) -> Option<Value> {
    let group_by_domain = |entries: Vec<(&InternedString, Value)>| {
        let mut domains: HashMap<&str, HashMap<&str, Value>> =
            empty_domains.iter().map(|domain| (domain.as_str(), HashMap::new())).collect();
        for (name, value) in entries {
            let (domain, identifier) = split_name(name, driver);
            domains.entry(domain).or_default().insert(identifier, value);
        }
        Value::from(domains)
    };
    let convert_attribute = |value: &AttributeValue| match value {
        AttributeValue::Int(number) => Some(Value::Int(*number)),
        AttributeValue::Bool(value) => Some(Value::Bool(*value)),
        AttributeValue::String(text) => Some(Value::from(&**text)),
        AttributeValue::Version(text) => parse_version(text).ok(),
    };
    let attributes = device.attributes.iter().map(|(name, value)| Some((name, convert_attribute(value)?)));
    let capacities =
        device.capacities.iter().map(|(name, amount)| (name, OrderedValue::Quantity(*amount).into_value()));
    Some(Value::from(HashMap::from([
        ("driver", Value::from(&**driver)),
        ("attributes", group_by_domain(attributes.collect::<Option<_>>()?)),
        ("capacity", group_by_domain(capacities.collect())),
    ])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_see_the_device_as_kubernetes_presents_it() {
        let device = Device {
            name: "gpu-0".into(),
            attributes: Box::new([
                ("model".into(), AttributeValue::String("Large".into())),
                ("driverVersion".into(), AttributeValue::Version("1.10.0+build".into())),
                ("pci.example.com/root".into(), AttributeValue::Int(2)),
            ]),
            capacities: Box::new([("memory".into(), "80Gi".parse().unwrap())]),
            taints: Box::default(),
            is_shared: false,
        };
        let environment = SelectorEnvironment::new();
        let nested_loops = (0..6).fold("true".to_owned(), |body, _| format!("[0,1,2,3,4,5,6,7,8,9].all(x, {body})"));
        for (expression, expected) in [
            ("device.driver == 'gpu'", Some(true)),
            ("device.attributes['gpu'].model.lowerAscii().matches('^la')", Some(true)),
            ("device.attributes['pci.example.com'].root > 2", Some(false)),
            ("device.capacity['gpu'].memory.compareTo(quantity('40Gi')) >= 0", Some(true)),
            ("device.capacity['gpu'].memory == quantity('81920Mi')", Some(true)),
            ("device.attributes['gpu'].driverVersion.isLessThan(semver('1.9.0'))", Some(false)),
            ("device.attributes['gpu'].driverVersion.minor() == 10", Some(true)),
            ("cel.bind(gpu, device.attributes['gpu'], gpu.model in ['Large'])", Some(true)),
            ("has(device.attributes['other'].model)", Some(false)),
            ("'other' in device.attributes && device.attributes['other'].model == 'x'", Some(false)),
            ("device.attributes['other'].?model.orValue('x') == 'x'", Some(true)),
            ("device.attributes['gpu'].absent == 1", None),
            ("device.capacity['gpu'].memory.isGreaterThan(semver('1.0.0'))", None),
            ("device.driver", None),
            ("device.driver ==", None),
            (&"(".repeat(5000), None),
            (&format!("{}1 > 0", "1+".repeat(5000)), None),
            (&format!("{}true", "true?false:".repeat(900)), None),
            (&format!("{}true", "false||".repeat(1000)), Some(true)),
            (&nested_loops, None),
        ] {
            let result = environment
                .compile(expression)
                .and_then(|selector| environment.evaluate(&selector, &"gpu".into(), &device));
            assert_eq!(result, expected, "{expression}");
        }
    }
}
