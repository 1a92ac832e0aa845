//! Chooses which of a connector's variants to pull.

use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::{Reference, artifact};

use super::Puller;
use super::error::{PullError, Result};
use crate::runtime::{Language, RuntimeRequirement, this_machine};

/// Which variant is wanted.
#[derive(Clone, Copy)]
pub(super) enum Choice<'a> {
    ThisMachine,
    For(&'a Platform),
    /// This machine's variant if there is one, and otherwise any variant.
    ThisMachineOrAny,
}

impl<'a> Choice<'a> {
    /// The choice for looking at a connector, which does not have to run on this machine.
    pub(super) fn to_inspect(platform: Option<&'a Platform>) -> Self {
        platform.map_or(Self::ThisMachineOrAny, Self::For)
    }

    /// Chooses one of `variants`, in this order of preference:
    ///
    /// 1. A variant that is labelled for the platform. When choosing for this machine, its runtime
    ///    must also be pinned or installed, or failing that, be in the registry of `connector`.
    /// 2. A variant that works on any platform.
    /// 3. A variant that is labelled for this machine, but whose runtime cannot be had. Starting
    ///    it then reports which runtime is missing.
    pub(super) async fn select_from<'v>(
        self,
        variants: &'v [Descriptor],
        puller: &Puller,
        connector: &Reference,
    ) -> Result<&'v Descriptor> {
        let machine = if let Self::For(platform) = self { platform } else { this_machine() };
        let labelled = || variants.iter().filter_map(|v| Some((v, artifact::platform(v)?)));
        let fitting: Vec<_> = labelled().filter(|(_, platform)| platform.fits(machine)).collect();
        let rounds = [false, true]
            .into_iter()
            .flat_map(|may_pull| fitting.iter().map(move |one| (one, may_pull)));
        for ((variant, Platform { abi, .. }), may_pull) in rounds.collect::<Vec<_>>() {
            let wanted = abi.as_deref().map(|name| RuntimeRequirement {
                abi: abi.clone(),
                ..RuntimeRequirement::any(Language::of_abi(name))
            });
            match wanted.filter(|_| variants.len() > 1 && !matches!(self, Self::For(_))) {
                Some(wanted) if !puller.has_runtime(connector, &wanted, may_pull).await => {}
                _ => return Ok(variant),
            }
        }
        let for_any = variants.iter().find(|variant| artifact::platform(variant).is_none());
        let nearest = variants.first().filter(|_| matches!(self, Self::ThisMachineOrAny));
        for_any.or(fitting.first().map(|(variant, _)| *variant)).or(nearest).ok_or_else(|| {
            let here = if matches!(self, Self::For(_)) { "" } else { "this machine, which is " };
            let offered: Vec<String> =
                labelled().map(|(_, platform)| platform.to_string()).collect();
            PullError::NoVariant { wanted: format!("{here}{machine}"), offered: offered.join(", ") }
        })
    }
}
