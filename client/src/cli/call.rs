//! `mcpdepot call`.

use std::time::Duration;

use anyhow::{Context as _, bail};
use humantime::format_duration;
use mcpdepot_manifests::text::closest;
use serde_json::{Map, Value};

use super::start::{ConnectorArg, LaunchFlags, RuntimePins};
use super::{Context, hinted};
use crate::run::Status;

/// Call one of a connector's tools, and print the result
#[derive(clap::Args)]
#[command(
    after_help = r#"Example: mcpdepot call acme/mcp/time get_current_time '{"timezone": "UTC"}'"#
)]
pub(super) struct Call {
    /// The connector, or a folder such as ./my-server
    #[arg(value_name = "REF|DIR")]
    subject: ConnectorArg,
    /// The tool to call. `mcpdepot show REF` lists the tools
    tool: String,
    /// The tool's arguments as a JSON object, or - to read them from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    /// How long to wait for the result [default: 90s]
    #[arg(long, value_name = "TIME", value_parser = seconds_or_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    pins: RuntimePins,
    #[command(flatten)]
    launch_flags: LaunchFlags,
}

fn seconds_or_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}

impl Call {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let text = match &*self.arguments {
            "-" => {
                tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await?
            }
            _ => Ok(self.arguments),
        };
        let text = text.context("cannot read standard input")?;
        let malformed = |error| {
            let form = r#"write them as '{"name": "value"}'; if your shell removes the quotes, pass - and pipe them in"#;
            hinted(format!("the arguments are not a JSON object: {error}"), form)
        };
        let arguments: Map<String, Value> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(malformed)?;
        let (pulled, tool) =
            (self.subject.pull_with(client, &self.pins.apply(client)).await?, &self.tool);
        let limit = self.timeout.unwrap_or(client.config.settings.call_timeout);
        let called = client
            .launcher
            .call(&pulled, self.launch_flags.launch_options(client)?, (tool, &arguments), limit)
            .await?;

        terminal.result(&called, called.text.lines().map(str::to_owned))?;
        if called.truncated {
            let max_size = client.config.settings.call_result_size;
            client.config.reporter.warn(&format!(
                "the result was truncated to {max_size}; raise the setting `call_result_size` to \
                 keep more"
            ));
        }
        let tools = pulled.connector.tools.iter().flatten().map(|tool| tool.name.as_str());
        match (called.status, closest(tool, tools).filter(|suggestion| suggestion != tool)) {
            (Status::Result, _) => Ok(()),
            (Status::ToolError, Some(suggestion)) => {
                Err(hinted(format!("{tool} failed"), format!("did you mean {suggestion}?")))
            }
            (Status::ToolError, None)
                if ["EACCES", "Permission denied"]
                    .iter()
                    .any(|sign| called.text.contains(sign)) =>
            {
                Err(hinted(
                    format!("{tool} failed"),
                    "if the connector is confined, use `mcpdepot grant` to give it more access",
                ))
            }
            (Status::ToolError, None) => bail!("{tool} failed"),
            (Status::InputRequired, _) => Err(hinted(
                format!("{tool} did not finish, because it needs more input"),
                "`call` cannot answer a connector's questions, so use this tool from an editor",
            )),
            (Status::Timeout, _) => Err(hinted(
                format!("{tool} did not answer within {}", format_duration(limit)),
                "use --timeout to wait longer",
            )),
        }
    }
}
