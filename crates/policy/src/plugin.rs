//! The list of plugins.

use crate::{
    args,
    diagnostic::{Cursor, Validate},
};
use schemars::JsonSchema;
use serde::Deserialize;

/// All `deschedule` strategies of all profiles run before any `balance` one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExtensionPoint {
    /// Strategies that evaluate each pod on its own.
    Deschedule,
    /// Strategies that evaluate how pods are distributed over nodes.
    Balance,
}

impl ExtensionPoint {
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Deschedule => "deschedule",
            Self::Balance => "balance",
        }
    }
}

pub(crate) const EVICTOR: &str = "DefaultEvictor";

macro_rules! strategies {
    ($($name:ident($args:ident) at $point:ident,)*) => {
        /// A strategy with its arguments.
        #[derive(Clone, Debug, PartialEq)]
        pub enum StrategyConfig {
            $(#[doc = concat!("The `", stringify!($name), "` strategy.")] $name(args::$args),)*
        }

        /// The name and extension point of every strategy.
        pub const STRATEGIES: &[(&str, ExtensionPoint)] = &[$((stringify!($name), ExtensionPoint::$point),)*];

        impl StrategyConfig {
            /// Returns the plugin name that the policy file uses.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$name(_) => stringify!($name),)* }
            }

            /// Returns the extension point at which the strategy runs.
            pub fn extension_point(&self) -> ExtensionPoint {
                match self { $(Self::$name(_) => ExtensionPoint::$point,)* }
            }
        }

        #[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
        #[serde(tag = "name", content = "args")]
        pub(crate) enum PluginConfig {
            DefaultEvictor(args::Evictor),
            $($name(args::$args),)*
        }

        impl PluginConfig {
            pub(crate) fn validate(&self, args: &mut Cursor) {
                match self {
                    Self::DefaultEvictor(config) => config.validate(args),
                    $(Self::$name(config) => config.validate(args),)*
                }
            }

            pub(crate) fn strategy(&self) -> Option<StrategyConfig> {
                match self {
                    Self::DefaultEvictor(_) => None,
                    $(Self::$name(config) => Some(StrategyConfig::$name(config.clone())),)*
                }
            }
        }
    };
}

/// Invokes the macro `$declare` with the list of strategies, each with its arguments type and its extension point.
#[macro_export]
macro_rules! with_strategies {
    ($declare:ident) => {
        $declare! {
            PodLifeTime(Lifetime) at Deschedule,
            RemoveFailedPods(FailedPods) at Deschedule,
            RemovePodsHavingTooManyRestarts(Restarts) at Deschedule,
            RemovePodsViolatingNodeTaints(NodeTaints) at Deschedule,
            RemovePodsViolatingNodeAffinity(NodeAffinity) at Deschedule,
            RemovePodsViolatingInterPodAntiAffinity(AntiAffinity) at Deschedule,
            RemoveDuplicates(Duplicates) at Balance,
            RemovePodsViolatingTopologySpreadConstraint(TopologySpread) at Balance,
            LowNodeUtilization(LowUtilization) at Balance,
            HighNodeUtilization(HighUtilization) at Balance,
            ConsolidateNodes(Consolidation) at Balance,
            MakeRoomForPendingPods(MakeRoom) at Balance,
        }
    };
}

with_strategies!(strategies);

impl PluginConfig {
    pub(crate) fn name(&self) -> &'static str {
        self.strategy().map_or(EVICTOR, |strategy| strategy.name())
    }
}

impl StrategyConfig {
    /// Returns true if the strategy predicts scheduling even if `landingCheck` is false.
    pub fn always_predicts(&self) -> bool {
        match self {
            Self::RemovePodsViolatingInterPodAntiAffinity(args) => args.include_preferred,
            other => matches!(other, Self::ConsolidateNodes(_) | Self::MakeRoomForPendingPods(_)),
        }
    }

    /// Returns true if `maxNodesToProcess` selects nodes in a round-robin order, which must be persisted.
    pub fn rotates(&self) -> bool {
        matches!(self, Self::HighNodeUtilization(args) if args.node_limit().is_some())
    }

    /// Returns where a utilization strategy reads node usage from, or `None` for any other strategy.
    pub fn usage_source(&self) -> Option<args::UsageSource<'_>> {
        match self {
            Self::LowNodeUtilization(args) => Some(args.usage_source()),
            Self::HighNodeUtilization(args) => Some(args.usage_source()),
            _ => None,
        }
    }
}
