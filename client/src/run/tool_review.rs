//! Compares the tools that a remote connector currently lists with those that the user accepted.

use mcpdepot_manifests::connector::Listed;
use mcpdepot_manifests::diff::{self, Change};

use super::Launcher;
use super::bridge::ToolRecord;
use super::error::{Result, RunError};
use super::plan::LaunchOptions;
use crate::pull::Pulled;

pub(crate) struct ToolReview {
    /// The tools that the connector currently lists.
    pub tools: Vec<Listed>,
    pub changes: Vec<Change>,
    record: ToolRecord,
}

impl ToolReview {
    /// Records the tools as accepted, so that the bridge stops hiding them.
    pub(crate) fn accept(self) -> Result<()> {
        self.record.accept(&self.tools)
    }
}

impl Launcher {
    pub(crate) async fn review_tools(
        &self,
        pulled: &Pulled,
        options: LaunchOptions,
    ) -> Result<ToolReview> {
        pulled.connector.remote.as_ref().ok_or(RunError::NotRemote)?;
        let tools = self.live_tools(&self.plan_for(pulled, options).await?.unfiltered()).await?;
        let record = self.record_of(&pulled.identity, &pulled.connector);
        let changes = diff::live_tools(&record.tools()?.unwrap_or_default(), &tools);
        Ok(ToolReview { tools, changes, record })
    }
}
