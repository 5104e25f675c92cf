//! The macro that declares the policy's mappings.

/// Declares mappings of the policy, whose keys are camelCase and optional.
macro_rules! block {
    ($($(#[$outer:meta])* $visibility:vis struct $name:ident { $($body:tt)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $(#[$outer])*
        $visibility struct $name { $($body)* }
    )*};
}
