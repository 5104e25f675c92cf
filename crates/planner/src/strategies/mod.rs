//! The strategies, one file each, and the set of those that a policy enables.

mod anti_affinity;
mod capacity_search;
mod drain;
mod duplicates;
mod failed;
mod filters;
mod lifetime;
mod make_room;
mod node_affinity;
mod restarts;
mod spread;
mod taints;
mod upstream;
mod utilization;

use crate::{
    candidate::StrategyScope,
    context::PlanningContext,
    plan::{DRAIN_STRATEGY, StrategyRef, Warning},
    prediction::{Objection, ObjectionSource},
    profile::ResolvedProfile,
    protection::evaluate_protections,
    strategy::{Strategy, StrategyFactory},
};
use cluster::PodId;
use policy::StrategyConfig;

macro_rules! define_get_factory {
    ($($name:ident($args:ident) at $point:ident,)*) => {
        fn get_factory(config: &StrategyConfig) -> &dyn StrategyFactory {
            match config { $(StrategyConfig::$name(args) => args,)* }
        }
    };
}

policy::with_strategies!(define_get_factory);

pub(crate) struct StrategyInstance<'s> {
    pub(crate) scope: StrategyScope<'s>,
    pub(crate) strategy: Box<dyn Strategy + 's>,
}

/// Every enabled strategy, in the order in which they run.
pub(crate) struct StrategySet<'s>(pub(crate) Vec<StrategyInstance<'s>>);

impl<'s> StrategySet<'s> {
    pub(crate) fn new(context: &PlanningContext, profiles: &'s [ResolvedProfile], warnings: &mut Vec<Warning>) -> Self {
        let mut enabled: Vec<_> = profiles
            .iter()
            .flat_map(|profile| profile.config.strategies.iter().map(move |config| (profile, config)))
            .collect();
        enabled.sort_by_key(|(profile, config)| (profile.config.dry_run, config.extension_point()));
        let create_instance = |(profile, config): (&'s ResolvedProfile, &'s StrategyConfig)| {
            let scope = StrategyScope {
                profile,
                origin: StrategyRef { profile: profile.name.clone(), strategy: config.name() },
            };
            let variant =
                (!profile.config.landing_check).then(|| upstream::create_strategy(config, &scope, context, warnings));
            let strategy = variant.flatten().unwrap_or_else(|| get_factory(config).create(&scope, context, warnings));
            StrategyInstance { scope, strategy }
        };
        let drains = profiles.iter().filter_map(|profile| {
            let origin = StrategyRef { profile: profile.name.clone(), strategy: DRAIN_STRATEGY };
            let strategy = Box::new(drain::Drain(profile.config.drain.as_ref()?));
            Some(StrategyInstance { scope: StrategyScope { profile, origin }, strategy })
        });
        Self(enabled.into_iter().map(create_instance).chain(drains).collect())
    }

    pub(crate) fn find(&self, origin: &StrategyRef) -> Option<&StrategyInstance<'s>> {
        self.0.iter().find(|instance| instance.scope.origin == *origin)
    }
}

impl ObjectionSource for StrategySet<'_> {
    fn list_objections<'a>(
        &'a self,
        context: &'a PlanningContext,
        proposer: &StrategyScope,
        pod: PodId,
    ) -> Vec<Objection<'a>> {
        let build_objection = |StrategyInstance { scope, strategy }: &'a StrategyInstance| {
            // A profile with dryRun evicts nothing, so it cannot undo a live profile's move.
            let is_relevant =
                scope.origin != proposer.origin && (proposer.profile.config.dry_run || !scope.profile.config.dry_run);
            (is_relevant && evaluate_protections(context, scope.profile, pod).is_empty()).then_some(())?;
            let applies_to = strategy.build_objection(scope, context, pod)?;
            Some(Objection {
                strategy: scope.origin.strategy,
                yields_to_hard_spread: strategy.yields_to_hard_spread(),
                applies_to: Box::new(move |node| scope.profile.nodes.contains(node) && applies_to(node)),
            })
        };
        self.0.iter().filter_map(build_objection).collect()
    }
}
