//! Lists a connector's tools, prompts and resources.

use mcpdepot_manifests::connector::Listed;
use serde_json::{Value, json};

use super::{McpError, McpSession};
use crate::run::json;
use crate::run::paging::{MAX_PAGES, Paging};

const METHOD_NOT_FOUND: i32 = -32601;

/// A connector's tools, prompts and resources. Each list is sorted by name.
pub(crate) struct Listing {
    pub tools: Vec<Listed>,
    pub prompts: Vec<Listed>,
    pub resources: Vec<Listed>,
}

impl Listing {
    pub(crate) async fn of(server: McpSession) -> Result<Self, McpError> {
        let offered =
            server.0.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
        // Listing prompts and resources often needs the service behind the connector and a real API
        // key, so treat an error response as an empty list.
        let empty_if_refused = |listed| match listed {
            Err(McpError::Refused { .. }) => Ok(Vec::new()),
            listed => listed,
        };
        Ok(Self {
            tools: server.list("tools", offered.tools.is_some()).await?,
            prompts: empty_if_refused(server.list("prompts", offered.prompts.is_some()).await)?,
            resources: empty_if_refused(
                server.list("resources", offered.resources.is_some()).await,
            )?,
        })
    }
}

impl McpSession {
    async fn list(&self, kind: &str, offered: bool) -> Result<Vec<Listed>, McpError> {
        let (mut all, mut params) = (Vec::<Listed>::new(), offered.then(|| json!({})));
        let mut paging = Paging::default();
        for _ in 0..MAX_PAGES {
            let Some(page_params) = params else {
                all.sort_by_cached_key(|item| (item.name.clone(), json!(item).to_string()));
                return Ok(all);
            };
            let mut page = match self.request(&format!("{kind}/list"), page_params).await {
                Err(McpError::Refused { code: METHOD_NOT_FOUND, .. }) => json!({ kind: [] }),
                Err(McpError::Refused { .. }) if paging.is_in_doubt => json!({}),
                page => json::parse(&page?)?,
            };
            if paging.is_repetition(&page[kind]) {
                params = None;
                continue;
            }
            let items =
                serde_json::from_value(page.get_mut(kind).map(Value::take).unwrap_or_default());
            let items: Vec<Listed> =
                items.map_err(|e| McpError::Malformed(format!("in `{kind}`: {e}")))?;
            all.extend(items);
            params = paging.next(&page).map(|cursor| json!({ "cursor": cursor }));
        }
        Err(McpError::Malformed(format!("its list of {kind} has more than {MAX_PAGES} pages")))
    }
}
