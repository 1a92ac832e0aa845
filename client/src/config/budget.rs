//! A limit on the total size of a list that arrives as pages of JSON.

use bytesize::ByteSize;

/// Tracks how much of one list has been read, and enforces the limit on its size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ListBudget {
    setting: &'static str,
    limit: ByteSize,
    spent: u64,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a list's total size exceeds {limit} (the setting `{setting}` raises the limit)")]
pub(crate) struct ListTooLarge {
    setting: &'static str,
    limit: ByteSize,
}

impl ListBudget {
    /// `setting` is the key in `settings.toml` with which the user can raise `limit`.
    pub(crate) fn new(setting: &'static str, limit: ByteSize) -> Self {
        Self { setting, limit, spent: 0 }
    }

    /// Counts `json` against the limit. Call this before parsing it. Parsed JSON can need a hundred
    /// times the memory of its text, so each object and each item counts for more than its bytes.
    pub(crate) fn spend(&mut self, json: &[u8]) -> Result<(), ListTooLarge> {
        let cost = |byte: &u8| match byte {
            b'{' => 256,
            b'[' | b',' => 24,
            _ => 1,
        };
        self.spent = self.spent.saturating_add(json.iter().map(cost).sum());
        let Self { setting, limit, spent } = *self;
        if spent <= limit.0 { Ok(()) } else { Err(ListTooLarge { setting, limit }) }
    }
}
