//! Starting a connector and talking to it.

mod bridge;
mod call;
mod doctor;
mod mcp;
mod oauth;
mod plan;

pub(crate) use self::bridge::{Bridge, BridgeError};
pub(crate) use self::call::Status;
pub(crate) use self::doctor::{Health, Report};
pub(crate) use self::mcp::{Handshake, Listing, McpError, SessionOptions};
pub(crate) use self::oauth::{Authorization, Callback, OAuthError, Request};
pub(crate) use self::plan::{
    LaunchContext, LaunchOptions, LaunchPlan, MissingRequirement, ValueSource,
};
