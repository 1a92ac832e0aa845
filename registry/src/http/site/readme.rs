//! Rendering a publisher's Markdown as sanitized HTML, with no scripts, forms or images.

use std::sync::LazyLock;

use ammonia::{Builder, UrlRelative};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

/// A README with more tags than this is shown as plain text, because the time to parse HTML grows
/// with the square of its nesting depth.
const MAX_TAGS: usize = 20_000;

static CLEANER: LazyLock<Builder<'static>> = LazyLock::new(|| {
    let mut cleaner = Builder::default();
    cleaner
        .rm_tags(["img", "area", "map", "h1", "nav", "header", "footer", "aside"])
        .url_schemes(["http", "https", "mailto"].into())
        .url_relative(UrlRelative::Deny)
        .link_rel(Some("nofollow noopener noreferrer ugc"));
    cleaner
});

pub(super) fn to_html(markdown: &str) -> String {
    // Demote the README's headings by two levels, so that they fall under the page's own.
    let lower = |level: HeadingLevel| {
        HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
    };
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
        .filter_map(|event| match event {
            // An image would be fetched from elsewhere, so only its text is left.
            Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image) => None,
            Event::Start(Tag::Heading { level, id, classes, attrs }) => {
                Some(Event::Start(Tag::Heading { level: lower(level), id, classes, attrs }))
            }
            Event::End(TagEnd::Heading(level)) => Some(Event::End(TagEnd::Heading(lower(level)))),
            other => Some(other),
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    match html.matches('<').count() > MAX_TAGS {
        true => format!("<pre>{}</pre>", ammonia::clean_text(markdown)),
        false => CLEANER.clean(&html).to_string(),
    }
}
