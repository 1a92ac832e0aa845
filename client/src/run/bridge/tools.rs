//! Restricts a remote connector to its recorded tools, by hiding any tool that is new or changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mcpdepot_manifests::connector::{Connector, Listed, origin};
use mcpdepot_manifests::{Digest, diff};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::BridgeError;
use super::message::Message;
use crate::config::{Config, Identity, ListBudget, ListTooLarge, state_file};
use crate::run::Launcher;
use crate::run::error::{Result, RunError};
use crate::run::plan::{MissingRequirement, Secrets};
use crate::sys::atomic;

/// The tools that a connector was published with, or those that the user has accepted since.
#[derive(Clone)]
pub(crate) struct ToolRecord {
    identity: Identity,
    published: Option<Vec<Listed>>,
    file: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Accepted<T = Vec<Listed>> {
    tools: T,
}

impl Launcher {
    /// Returns the record of a connector's tools. Versions of the connector share one record if
    /// they have the same origin and were published with the same tools.
    pub(crate) fn record_of(&self, identity: &Identity, connector: &Connector) -> ToolRecord {
        let basis = Digest::of(
            json!([origin::for_file_names(connector), connector.tools]).to_string().as_bytes(),
        );
        let name = format!("{}-{}.json", identity.folder_name(), &basis.hex()[..32]);
        ToolRecord {
            identity: identity.clone(),
            published: connector.tools.clone(),
            file: self.config.home.accepted_tools().join(name),
        }
    }
}

impl ToolRecord {
    /// Returns the recorded tools. Returns `None` if the connector was published without a list of
    /// tools and no list has been received yet.
    pub(crate) fn tools(&self) -> Result<Option<Vec<Listed>>> {
        let accepted: Option<Accepted> = state_file::read(&self.file)?;
        Ok(accepted.map(|accepted| accepted.tools).or_else(|| self.published.clone()))
    }

    pub(crate) fn accept(&self, tools: &[Listed]) -> Result<()> {
        Ok(atomic::write(&self.file, &state_file::encode(&Accepted { tools })?)?)
    }
}

pub(super) struct ToolFilter<'a> {
    config: &'a Config,
    record: &'a ToolRecord,
    secrets: &'a Secrets,
    state: Mutex<State>,
    /// Held while the bridge fetches the list of tools for its own use.
    pub listing: tokio::sync::Mutex<()>,
}

struct State {
    /// Limits the total size of the tools that are newly recorded or hidden, because those stay in
    /// memory.
    budget: ListBudget,
    /// Whether the connector's very first list of tools is still being received. All the pages of
    /// that list are recorded as accepted.
    is_first_list: bool,
    /// Whether the last page of a list has been seen since the server last reported that its tools
    /// changed.
    is_current: bool,
    /// How many times the tools may have changed.
    changes: u64,
    /// The hidden tools by name, as the server currently lists them.
    hidden: BTreeMap<String, Listed>,
}

/// Whether `live` matches the recorded tool of the same name.
fn is_recorded(recorded: &BTreeMap<&str, &Listed>, live: &Listed) -> bool {
    let as_slice = std::slice::from_ref;
    recorded
        .get(&*live.name)
        .is_some_and(|recorded| diff::live_tools(as_slice(recorded), as_slice(live)).is_empty())
}

fn by_name(tools: &[Listed]) -> BTreeMap<&str, &Listed> {
    tools.iter().map(|tool| (&*tool.name, tool)).collect()
}

impl<'a> ToolFilter<'a> {
    pub(super) fn new(config: &'a Config, record: &'a ToolRecord, secrets: &'a Secrets) -> Self {
        let budget = config.settings.list_budget();
        let state = State {
            budget,
            is_first_list: false,
            is_current: false,
            changes: 0,
            hidden: BTreeMap::new(),
        };
        Self { config, record, secrets, state: Mutex::new(state), listing: Default::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_current(&self) -> bool {
        self.state().is_current
    }

    pub(super) fn changes(&self) -> u64 {
        self.state().changes
    }

    /// Makes the next call fetch the list again.
    pub(super) fn expire(&self) {
        let mut state = self.state();
        (state.is_current, state.changes) = (false, state.changes + 1);
    }

    /// A report of a change can overtake the list that it makes stale.
    pub(super) fn expire_if_changed_since(&self, changes: u64) {
        let mut state = self.state();
        state.is_current &= state.changes == changes;
    }

    /// Marks the end of a list whose pages went through [`Self::hide_in_page`].
    pub(super) fn end_list(&self) {
        let mut state = self.state();
        (state.is_current, state.is_first_list) = (true, false);
    }

    fn need(&self) -> MissingRequirement {
        MissingRequirement::Acceptance(self.record.identity.clone())
    }

    /// Gives up on a list that is too large. If it was the first list, the pages that were recorded
    /// are removed, so that later starts do not have to read them.
    pub(super) fn abandon_list(&self, error: ListTooLarge) -> RunError {
        if std::mem::take(&mut self.state().is_first_list) {
            // Ignore a failure here, because the size error matters more to the user.
            drop(fs_err::remove_file(&self.record.file));
        }
        BridgeError::from(error).into()
    }

    /// Returns the recorded tool that `message` calls, or `None` if there is no record yet. Fails
    /// if the tool is hidden or unknown.
    pub(super) fn check_call(&self, message: &Message) -> Result<Option<Listed>> {
        let name = message.value["params"]["name"].as_str().unwrap_or_default();
        let Some(recorded) = self.record.tools()? else { return Ok(None) };
        let recorded = by_name(&recorded);
        match (self.state().hidden.get(name), recorded.get(name)) {
            (Some(live), _) if !is_recorded(&recorded, live) => {
                Err(RunError::Needs(vec![self.need()]))
            }
            (_, None) => Err(RunError::UnknownTool(name.to_owned())),
            (_, Some(tool)) => Ok(Some((*tool).clone())),
        }
    }

    /// Removes new and changed tools from `message`, if it contains a list of tools.
    ///
    /// This does not check which request the message answers. Editors match request IDs more
    /// loosely than the bridge does, so such a check could let a list through unfiltered.
    pub(super) fn hide_unaccepted(&self, message: &mut Message) -> Result<()> {
        if message.method() == Some("notifications/tools/list_changed") {
            self.expire();
        }
        // An editor follows an empty cursor only in the revision whose results have a type.
        let result = &message.value["result"];
        let has_more = result["nextCursor"]
            .as_str()
            .is_some_and(|cursor| !cursor.is_empty() || result.get("resultType").is_some());
        self.hide_in_page(message, has_more)
    }

    pub(super) fn hide_in_page(&self, message: &mut Message, has_more: bool) -> Result<()> {
        let Some(Value::Array(listed)) = message.value.pointer_mut("/result/tools") else {
            return Ok(());
        };
        let read = |tool: &Value| {
            let mut tool = tool.clone();
            self.secrets.redact_json(&mut tool);
            serde_json::from_value::<Listed>(tool).ok()
        };
        let (mut state, recorded) = (self.state(), self.record.tools()?);
        state.is_current |= !has_more;
        state.is_first_list |= recorded.is_none();
        let mut recorded = recorded.unwrap_or_default();
        let known = by_name(&recorded);
        for tool in listed.iter() {
            let name = tool["name"].as_str().unwrap_or_default();
            if !known.contains_key(name)
                && !state.hidden.contains_key(name)
                && let Err(error) = state.budget.spend(tool.to_string().as_bytes())
            {
                drop(state);
                return Err(self.abandon_list(error));
            }
        }
        if state.is_first_list {
            let mut names: BTreeSet<String> =
                recorded.iter().map(|tool| tool.name.clone()).collect();
            recorded.extend(
                listed.iter().filter_map(read).filter(|tool| names.insert(tool.name.clone())),
            );
            self.record.accept(&recorded)?;
            state.is_first_list = has_more;
        }

        let (recorded, count, mut names) = (by_name(&recorded), listed.len(), BTreeSet::new());
        listed.retain(|tool| match read(tool) {
            Some(tool) if is_recorded(&recorded, &tool) => {
                state.hidden.remove(&tool.name);
                true
            }
            Some(tool) => {
                names.insert(tool.name.clone());
                state.hidden.insert(tool.name.clone(), tool);
                false
            }
            None => false,
        });
        if listed.len() < count {
            let names = Vec::from_iter(names).join(", ");
            self.config
                .reporter
                .warn(&format!("hiding {names}: the connector {}", self.need().with_remedy()));
            message.text = message.value.to_string();
        }
        Ok(())
    }
}
