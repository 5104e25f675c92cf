//! Converts selectors, affinity, tolerations and topology spread constraints.

use super::{error::Invalid, template_source::TemplateSource, values::intern_non_empty};
use crate::wire::{
    field::Text,
    meta::{LabelSelector, SelectorRequirement, StringMap},
    pod::PodSpec,
    rules as wire,
};
use cluster::{
    Effect, InternedString, NodeAffinity, NodeTerm, PodAffinityEffect, PodAffinityTerm, Requirement, Selector,
    SelectorError, Toleration, Tolerations, TopologySpreadConstraint, ValueTest,
};

fn convert_requirement(
    SelectorRequirement { key, operator, values }: &SelectorRequirement,
) -> Result<Requirement, SelectorError> {
    Requirement::new(key, operator, values)
}

pub(super) fn convert_match_labels(labels: &StringMap) -> Selector {
    labels.iter().map(|(key, value)| Requirement::equals((**key).into(), (**value).into())).collect()
}

pub(super) fn convert_selector(wire: Option<&LabelSelector>) -> Result<Selector, Invalid> {
    let Some(wire) = wire else { return Ok(Selector::nothing()) };
    let expressions = wire.match_expressions.iter().map(convert_requirement).collect::<Result<Vec<_>, _>>()?;
    Ok(convert_match_labels(&wire.match_labels).and(expressions))
}

pub(super) fn parse_effect(text: &str) -> Result<Effect, Invalid> {
    Effect::from_name(text).ok_or_else(|| Invalid::unknown("taint effect", text))
}

pub(super) fn convert_tolerations(wire: &[wire::Toleration]) -> Result<Tolerations, Invalid> {
    let toleration = |wire: &wire::Toleration| {
        let parse_bound = || wire.value.parse().map_err(|_| Invalid::unknown("bound for a toleration", &wire.value));
        Ok(Toleration {
            key: intern_non_empty(&wire.key),
            effect: (!wire.effect.is_empty()).then(|| parse_effect(&wire.effect)).transpose()?,
            value: match wire.operator.as_str() {
                "" | "Equal" => ValueTest::Equal((*wire.value).into()),
                "Exists" => ValueTest::Any,
                "Gt" => ValueTest::Above(parse_bound()?),
                "Lt" => ValueTest::Below(parse_bound()?),
                other => return Err(Invalid::unknown("toleration operator", other)),
            },
        })
    };
    wire.iter().map(toleration).collect::<Result<_, _>>().map(Tolerations)
}

fn convert_node_term(wire: &wire::NodeSelectorTerm) -> Result<NodeTerm, Invalid> {
    let labels = match wire.match_expressions.iter().map(convert_requirement).collect() {
        // The API server accepts a non-numeric Gt or Lt value, and kube-scheduler matches such a term with no node.
        Err(SelectorError::NeedsNumber(_)) => Selector::nothing(),
        labels => labels?,
    };
    let name_test = |field: &SelectorRequirement| match field.key.as_str() {
        "metadata.name" => Ok(convert_requirement(field)?.test),
        other => Err(Invalid::unknown("node field", other)),
    };
    Ok(NodeTerm { labels, name: wire.match_fields.iter().map(name_test).collect::<Result<_, _>>()? })
}

pub(super) fn convert_node_terms(wire: Option<&wire::NodeSelector>) -> Result<Option<Box<[NodeTerm]>>, Invalid> {
    wire.map(|wire| wire.node_selector_terms.iter().map(convert_node_term).collect()).transpose()
}

pub(super) fn convert_node_affinity(spec: &PodSpec) -> Result<NodeAffinity, Invalid> {
    let affinity = &spec.affinity.node_affinity;
    let preference = |term: &wire::PreferredSchedulingTerm| Ok((term.weight, convert_node_term(&term.preference)?));
    Ok(NodeAffinity {
        selector: convert_match_labels(&spec.node_selector),
        required: convert_node_terms(affinity.required.as_ref())?,
        preferred: affinity.preferred.iter().map(preference).collect::<Result<_, Invalid>>()?,
    })
}

pub(super) fn list_pod_affinity_terms(
    affinity: &wire::Affinity,
) -> impl Iterator<Item = (PodAffinityEffect, &wire::PodAffinityTerm)> {
    let sides = [
        (&affinity.pod_affinity, PodAffinityEffect::Needs, 1),
        (&affinity.pod_anti_affinity, PodAffinityEffect::Forbids, -1),
    ];
    sides.into_iter().flat_map(|(terms, effect, sign)| {
        let preferred = terms.preferred.iter();
        (terms.required.iter().map(move |term| (effect, term))).chain(
            preferred.map(move |term| {
                (PodAffinityEffect::Prefers(term.weight.saturating_mul(sign)), &term.pod_affinity_term)
            }),
        )
    })
}

/// Builds the requirements that `matchLabelKeys` or `mismatchLabelKeys` add. Newer API servers have already merged them
/// into the selector, and the duplicates are harmless.
fn build_label_key_requirements(
    template: &TemplateSource,
    keys: &[Text],
    operator: &str,
) -> Result<Vec<Requirement>, SelectorError> {
    keys.iter().filter_map(|key| Some(Requirement::new(key, operator, &[template.get_label(key)?]))).collect()
}

pub(super) fn convert_affinity_terms(template: &TemplateSource) -> Result<Box<[PodAffinityTerm]>, Invalid> {
    let term = |(effect, wire): (PodAffinityEffect, &wire::PodAffinityTerm)| {
        let mut namespaces: Vec<InternedString> = wire.namespaces.iter().map(|name| (**name).into()).collect();
        namespaces.sort_unstable();
        namespaces.dedup();
        if namespaces.is_empty() && wire.namespace_selector.is_none() {
            namespaces.push(template.namespace.clone());
        }
        Ok(PodAffinityTerm {
            effect,
            topology_key: (*wire.topology_key).into(),
            selector: convert_selector(wire.label_selector.as_ref())?
                .and(build_label_key_requirements(template, &wire.match_label_keys, "In")?)
                .and(build_label_key_requirements(template, &wire.mismatch_label_keys, "NotIn")?),
            namespaces: namespaces.into(),
            namespace_selector: wire
                .namespace_selector
                .as_ref()
                .map(|wire| convert_selector(Some(wire)))
                .transpose()?,
        })
    };
    list_pod_affinity_terms(&template.spec.affinity).map(term).collect()
}

pub(super) fn convert_spread_constraints(
    template: &TemplateSource,
) -> Result<Box<[TopologySpreadConstraint]>, Invalid> {
    let parse_inclusion_policy = |policy: &str, default| match policy {
        "" => Ok(default),
        "Honor" => Ok(true),
        "Ignore" => Ok(false),
        other => Err(Invalid::unknown("node inclusion policy", other)),
    };
    let constraint = |wire: &wire::TopologySpreadConstraint| {
        Ok(TopologySpreadConstraint {
            topology_key: (*wire.topology_key).into(),
            max_skew: wire.max_skew.max(1).into(),
            hard: match wire.when_unsatisfiable.as_str() {
                "DoNotSchedule" => true,
                "ScheduleAnyway" => false,
                other => return Err(Invalid::unknown("whenUnsatisfiable", other)),
            },
            selector: convert_selector(wire.label_selector.as_ref())?.and(build_label_key_requirements(
                template,
                &wire.match_label_keys,
                "In",
            )?),
            min_domains: wire.min_domains.max(1) as usize,
            honours_affinity: parse_inclusion_policy(&wire.node_affinity_policy, true)?,
            honours_taints: parse_inclusion_policy(&wire.node_taints_policy, false)?,
        })
    };
    template.spec.topology_spread_constraints.iter().map(constraint).collect()
}
