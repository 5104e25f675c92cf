//! Profiles: which plugins run, and with what arguments.

use crate::{
    args,
    diagnostic::Cursor,
    drain::Drain,
    plugin::{EVICTOR, ExtensionPoint, PluginConfig, STRATEGIES, StrategyConfig},
    suggest,
    values::{SelectorText, collapse_variants_to_enum},
    window::{WindowBlock, Windows},
};
use cluster::Selector;
use schemars::JsonSchema;
use serde::Deserialize;

/// A validated profile, with the values that it inherits from the policy applied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// The name shown in logs, metrics and plans.
    pub name: String,
    /// Whether a pod is evicted only if its replacement is predicted to be scheduled on a better node.
    pub landing_check: bool,
    /// Whether a workload's last available pod may be evicted.
    pub allow_downtime: bool,
    /// When a replacement is started before the old pod is evicted.
    pub surge: SurgeMode,
    /// Set only for `descheduler drain`, which no policy file configures.
    pub drain: Option<Drain>,
    /// Whether evictions are only reported.
    pub dry_run: bool,
    /// Selects nodes, in addition to the policy's selector.
    pub node_selector: Selector,
    /// The maintenance windows of the policy and of the profile.
    pub windows: Windows,
    /// The arguments of DefaultEvictor.
    pub evictor: args::Evictor,
    /// The enabled strategies, in execution order.
    pub strategies: Vec<StrategyConfig>,
}

/// When a replacement is started before the old pod is evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(transform = collapse_variants_to_enum)]
pub enum SurgeMode {
    /// Never.
    Never,
    /// If an eviction would take a workload's last available pod, or only an integer `minAvailable` blocks it.
    #[default]
    WhenNeeded,
    /// Wherever the pod's Deployment allows it.
    Always,
}

/// The policy's values for the keys that a profile may override.
pub(crate) struct InheritedSettings {
    pub(crate) landing_check: bool,
    pub(crate) allow_downtime: bool,
    pub(crate) surge: SurgeMode,
    pub(crate) windows: Windows,
}

block! {
    pub(crate) struct ProfileBlock {
        /// Names the profile in logs, metrics and plans.
        name: String,
        /// Overrides the policy's `landingCheck` for this profile.
        landing_check: Option<bool>,
        /// Overrides the policy's `allowDowntime` for this profile.
        allow_downtime: Option<bool>,
        /// Overrides the policy's `surge` for this profile.
        surge: Option<SurgeMode>,
        /// Narrows the policy's `nodeSelector` for this profile, such as `pool=web`.
        node_selector: SelectorText,
        /// The profile only reports what it would evict. It runs after the other profiles, and does not affect them.
        dry_run: bool,
        /// The profile evicts only within these windows, and within the policy's if that has any.
        maintenance_windows: Vec<WindowBlock>,
        /// The `name` and `args` of each plugin. Every enabled strategy needs an entry.
        plugin_config: Vec<PluginConfig>,
        /// The plugins that run at each extension point.
        plugins: Plugins,
    }

    struct Plugins {
        /// Strategies that evaluate each pod on its own. They run first.
        deschedule: PluginSet,
        /// Strategies that evaluate how pods are distributed.
        balance: PluginSet,
        /// DefaultEvictor, which always runs here.
        filter: PluginSet,
        /// DefaultEvictor, which always runs here.
        pre_eviction_filter: PluginSet,
        /// Another spelling of `preEvictionFilter`.
        preevictionfilter: PluginSet,
        /// No plugin runs here.
        presort: PluginSet,
        /// No plugin runs here.
        sort: PluginSet,
    }

    struct PluginSet {
        /// The plugins that run, in this order.
        enabled: Vec<String>,
        /// Strategies that do not run, even if `enabled` lists them.
        disabled: Vec<String>,
    }
}

impl ProfileBlock {
    pub(crate) fn resolve(&self, inherited: &InheritedSettings, cursor: &mut Cursor) -> Profile {
        for (index, config) in self.plugin_config.iter().enumerate() {
            let mut list = cursor.key("pluginConfig");
            let mut entry = list.item(index);
            config.validate(&mut entry.key("args"));
            if self.plugin_config[..index].iter().any(|earlier| earlier.name() == config.name()) {
                entry.warn(format!("ignored, because an earlier entry configures {}", config.name()));
            }
        }
        self.validate_extension_points(&mut cursor.key("plugins"));

        let Plugins { deschedule, balance, .. } = &self.plugins;
        let mut strategies: Vec<StrategyConfig> = Vec::new();
        for name in deschedule.enabled.iter().chain(&balance.enabled).filter(|name| !self.is_disabled(name)) {
            if strategies.iter().all(|strategy| strategy.name() != name) {
                strategies.extend(self.find_config(name).and_then(PluginConfig::strategy));
            }
        }
        strategies.retain(|strategy| strategy.usage_source() != Some(args::UsageSource::Unnamed));
        Profile {
            name: self.name.clone(),
            landing_check: self.landing_check.unwrap_or(inherited.landing_check),
            allow_downtime: self.allow_downtime.unwrap_or(inherited.allow_downtime),
            surge: self.surge.unwrap_or(inherited.surge),
            drain: None,
            dry_run: self.dry_run,
            node_selector: self.node_selector.0.clone(),
            windows: inherited.windows.intersect(&self.maintenance_windows, &mut cursor.key("maintenanceWindows")),
            evictor: match self.find_config(EVICTOR) {
                Some(PluginConfig::DefaultEvictor(evictor)) => evictor.clone(),
                _ => args::Evictor::default(),
            },
            strategies,
        }
    }

    fn find_config(&self, name: &str) -> Option<&PluginConfig> {
        self.plugin_config.iter().find(|config| config.name() == name)
    }

    fn is_disabled(&self, name: &str) -> bool {
        self.plugins.deschedule.disabled.iter().chain(&self.plugins.balance.disabled).any(|disabled| disabled == name)
    }

    fn validate_extension_points(&self, cursor: &mut Cursor) {
        let Plugins { deschedule, balance, filter, pre_eviction_filter, preevictionfilter, presort, sort } =
            &self.plugins;
        let names: Vec<&str> = STRATEGIES.iter().map(|&(name, _)| name).chain([EVICTOR]).collect();
        let find_extension_point = |name: &str| match STRATEGIES.iter().find(|&&(known, _)| known == name) {
            Some((_, point)) => Some(point.key()),
            None => (name == EVICTOR).then_some("filter"),
        };

        for (key, point, set) in [
            ("deschedule", ExtensionPoint::Deschedule.key(), deschedule),
            ("balance", ExtensionPoint::Balance.key(), balance),
            ("filter", "filter", filter),
            ("preEvictionFilter", "filter", pre_eviction_filter),
            ("preevictionfilter", "filter", preevictionfilter),
        ] {
            let mut cursor = cursor.key(key);
            for (index, name) in set.enabled.iter().enumerate() {
                let message = match find_extension_point(name) {
                    None => format!("{name:?} is not a plugin: {}", suggest::format_hint(name, &names)),
                    Some(expected_point) if expected_point != point => {
                        format!("{name} does not run here: list it under `plugins.{expected_point}`")
                    }
                    _ if name == EVICTOR || self.find_config(name).is_some() || self.is_disabled(name) => continue,
                    _ => format!("{name} has no configuration: add `- name: {name}` to `pluginConfig`"),
                };
                cursor.key("enabled").item(index).error(message);
            }
            for (index, name) in set.disabled.iter().enumerate() {
                let mut list = cursor.key("disabled");
                match (find_extension_point(name), suggest::find_nearest(name, names.iter().copied())) {
                    (Some("filter"), _) => list.item(index).warn("ignored, because DefaultEvictor always runs"),
                    (Some(expected_point), _) if point == "filter" => {
                        list.item(index)
                            .error(format!("{name} does not run here: list it under `plugins.{expected_point}`"));
                    }
                    (Some(_), _) => {}
                    (None, Some(suggestion)) => {
                        list.item(index).error(format!("unknown plugin: did you mean `{suggestion}`?"))
                    }
                    (None, None) => list.item(index).warn(format!("ignored, because {name:?} is not a plugin")),
                }
            }
        }
        for (key, set) in [("presort", presort), ("sort", sort)] {
            if !set.enabled.is_empty() {
                cursor.key(key).warn("ignored, because no plugin runs at this extension point");
            }
        }
    }
}
