//! Opening the user's browser.

use crate::sys::variable;

/// Tries to open `url`, and returns whether a program was started for that. Over SSH, only a
/// browser that `BROWSER` names is used, because any other would open on the wrong machine.
pub(super) fn open(url: &str) -> bool {
    variable("BROWSER").is_some_and(|browser| open::with_detached(url, browser).is_ok())
        || (!is_over_ssh() && open::that_detached(url).is_ok())
}

pub(super) fn is_over_ssh() -> bool {
    ["SSH_CONNECTION", "SSH_TTY"].into_iter().any(|name| variable(name).is_some())
}
