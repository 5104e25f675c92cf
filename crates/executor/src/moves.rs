//! The state of each planned move.

use crate::{notice::Notice, protocol::Totals};
use cluster::{NamespacedName, Pod};
use foldhash::{HashMap, HashSet};
use planner::{Atomicity, Command, Eviction, Plan};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MoveState {
    /// Not sent yet, or to be sent again. No move returns to this state.
    Planned,
    /// The pod is released, and its replacement is starting.
    Surging,
    /// The replacement is tracked from here on.
    Evicted,
    InBackground,
    /// The pod was deleted by something else.
    Vanished,
    /// It was denied, failed or was not sent.
    Abandoned,
}

struct PlannedMove {
    state: MoveState,
    command_index: usize,
}

#[derive(Default)]
pub(crate) struct Moves {
    plan: Plan,
    by_pod: HashMap<NamespacedName, PlannedMove>,
    planned_count: usize,
}

impl Moves {
    pub(crate) fn new(plan: Plan) -> Self {
        let mut by_pod = HashMap::default();
        for (command_index, command) in plan.commands.iter().enumerate() {
            for eviction in &command.evictions {
                by_pod.insert(eviction.pod.key.clone(), PlannedMove { state: MoveState::Planned, command_index });
            }
        }
        Self { plan, planned_count: by_pod.len(), by_pod }
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(crate) fn planned_count(&self) -> usize {
        self.planned_count
    }

    pub(crate) fn get_state(&self, pod: &Pod) -> Option<MoveState> {
        self.by_pod.get(&pod.key).map(|planned| planned.state)
    }

    pub(crate) fn is_planned(&self, eviction: &Eviction) -> bool {
        self.get_state(&eviction.pod) == Some(MoveState::Planned)
    }

    /// Advances a move. If it is abandoned, so is the rest of an all-or-nothing command.
    pub(crate) fn set_state(&mut self, pod: &Pod, state: MoveState, notices: &mut Vec<Notice>) {
        let Some(planned) = self.by_pod.get_mut(&pod.key) else { return };
        // A reply overrides an abandonment that another reply of the same batch has caused.
        let previous = std::mem::replace(&mut planned.state, state);
        self.planned_count -= usize::from(previous == MoveState::Planned);
        let was_open = matches!(previous, MoveState::Planned | MoveState::Surging);
        let command = &self.plan.commands[planned.command_index];
        if was_open && state == MoveState::Abandoned && command.atomicity == Atomicity::AllOrNothing {
            for Eviction { pod: other, origin, .. } in &command.evictions {
                if let Some(planned) =
                    self.by_pod.get_mut(&other.key).filter(|planned| planned.state == MoveState::Planned)
                {
                    planned.state = MoveState::Abandoned;
                    self.planned_count -= 1;
                    let reason = format!("its move is of no use while {} stays", pod.key);
                    notices.push(Notice::Deferred(other.key.clone(), origin.clone(), reason));
                }
            }
        }
    }

    /// Abandons the planned moves for which `get_reason` returns a reason.
    pub(crate) fn abandon(&mut self, get_reason: impl Fn(&Eviction) -> Option<String>, notices: &mut Vec<Notice>) {
        let planned = self.plan.evictions().filter(|eviction| self.is_planned(eviction));
        let selected: Vec<_> = planned
            .filter_map(|eviction| Some((get_reason(eviction)?, eviction.pod.clone(), eviction.origin.clone())))
            .collect();
        for (reason, pod, origin) in selected {
            if self.get_state(&pod) == Some(MoveState::Planned) {
                notices.push(Notice::Deferred(pod.key.clone(), origin, reason));
                self.set_state(&pod, MoveState::Abandoned, notices);
            }
        }
    }

    /// Returns the commands, reduced to their planned moves. With `subset`, only to those in it.
    pub(crate) fn list_commands(&self, subset: Option<&HashSet<&NamespacedName>>) -> Vec<Command> {
        let is_included = |eviction: &&Eviction| {
            self.is_planned(eviction) && subset.is_none_or(|keys| keys.contains(&eviction.pod.key))
        };
        let reduce = |Command { origin, evictions, taints, atomicity }: &Command| {
            let evictions: Vec<_> = evictions.iter().filter(is_included).cloned().collect();
            (!evictions.is_empty()).then(|| Command {
                origin: origin.clone(),
                evictions,
                taints: taints.clone(),
                atomicity: *atomicity,
            })
        };
        self.plan.commands.iter().filter_map(reduce).collect()
    }

    pub(crate) fn get_totals(&self) -> Totals {
        let count_state = |state| self.by_pod.values().filter(|planned| planned.state == state).count();
        let (evicted, in_background) = (count_state(MoveState::Evicted), count_state(MoveState::InBackground));
        let held = self.plan.held.len() + self.by_pod.len() - evicted - in_background - count_state(MoveState::Surging);
        Totals { evicted, in_background, held, surging: 0 }
    }
}
