//! Python's core metadata: the `METADATA` or `PKG-INFO` file of an installed package.

/// Header fields as in an email, and a body that holds the package's README.
pub(crate) struct CoreMetadata {
    head: String,
    pub body: String,
}

impl CoreMetadata {
    pub(crate) fn new(text: &str) -> Self {
        let text = text.replace("\r\n", "\n");
        let (head, body) = text.split_once("\n\n").unwrap_or((&text, ""));
        Self { head: head.to_owned(), body: body.to_owned() }
    }

    /// The first line of each field with this name.
    pub(crate) fn fields<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.head.lines().filter_map(move |line| value_of(line, name))
    }

    pub(crate) fn field(&self, name: &str) -> Option<String> {
        self.fields(name).next().map(str::to_owned)
    }

    /// Whether the field's value continues on further lines.
    pub(crate) fn is_folded(&self, name: &str) -> bool {
        let mut from_field = self.head.lines().skip_while(|line| value_of(line, name).is_none());
        from_field.nth(1).is_some_and(|next| next.starts_with([' ', '\t']))
    }
}

fn value_of<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split_once(": ").filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}
