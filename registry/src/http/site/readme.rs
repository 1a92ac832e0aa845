//! Rendering a publisher's Markdown as sanitized HTML, with no scripts, forms or images.

use std::borrow::Cow;
use std::sync::LazyLock;

use ammonia::{Builder, UrlRelative};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

/// A README with more tags than this is shown as plain text, because the time to parse HTML grows
/// with the square of its nesting depth.
const MAX_TAGS: usize = 20_000;
/// So is one that the parser splits into this many pieces, because those are held in memory.
const MAX_EVENTS: usize = 2 * MAX_TAGS;

/// What comes before the id of each of a README's headings, so that it cannot be one of the page's.
const ID_PREFIX: &str = "readme-";

static CLEANER: LazyLock<Builder<'static>> = LazyLock::new(|| {
    let mut cleaner = Builder::default();
    cleaner
        .rm_tags(["img", "area", "map", "h1", "h2", "nav", "header", "footer", "aside"])
        .url_schemes(["http", "https", "mailto"].into())
        .url_relative(UrlRelative::Custom(Box::new(link_within_page)))
        .id_prefix(Some(ID_PREFIX))
        .link_rel(Some("nofollow noopener noreferrer ugc"));
    for heading in ["h3", "h4", "h5", "h6"] {
        cleaner.add_tag_attributes(heading, ["id"]);
    }
    // These scroll sideways, which the keyboard must be able to do too.
    for tag in ["pre", "table"] {
        cleaner.set_tag_attribute_value(tag, "tabindex", "0");
    }
    cleaner
});

/// Keeps a relative link only if it leads to one of the README's own headings.
fn link_within_page(url: &str) -> Option<Cow<'_, str>> {
    url.strip_prefix('#').map(|id| format!("#{ID_PREFIX}{id}").into())
}

/// The id that GitHub gives a heading, which is what READMEs link to. `events` follow its start.
fn heading_id(events: &[Event<'_>]) -> String {
    let inside = events.iter().take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))));
    let text = inside.flat_map(|event| match event {
        Event::Text(text) | Event::Code(text) => text.chars(),
        _ => "".chars(),
    });
    let kept = text.filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

pub(super) fn to_html(markdown: &str) -> String {
    // Demote the README's headings by two levels, so that they fall under the page's own.
    let lower = |level: HeadingLevel| {
        HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
    };
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_GFM;
    let parsed: Vec<_> = Parser::new_ext(markdown, options).take(MAX_EVENTS).collect();
    let events = parsed.iter().enumerate().map(|(at, event)| match event.clone() {
        // An image would be fetched from elsewhere, so only its text is left.
        Event::Start(Tag::Image { .. }) => Event::Text("[image: ".into()),
        Event::End(TagEnd::Image) => Event::Text("]".into()),
        Event::Html(html) | Event::InlineHtml(html) => {
            Event::Html(html.replace("<img", "[image]<img").replace("<IMG", "[image]<img").into())
        }
        Event::TaskListMarker(is_done) => Event::Text(if is_done { "☑ " } else { "☐ " }.into()),
        Event::Start(Tag::BlockQuote(Some(alert))) => {
            Event::Html(format!("<blockquote><p><strong>{alert:?}</strong></p>").into())
        }
        Event::Start(Tag::Heading { level, classes, attrs, .. }) => {
            let id = Some(heading_id(&parsed[at..]).into());
            Event::Start(Tag::Heading { level: lower(level), id, classes, attrs })
        }
        Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(lower(level))),
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    match parsed.len() == MAX_EVENTS || html.matches('<').count() > MAX_TAGS {
        true => format!("<pre>{}</pre>", ammonia::clean_text(markdown)),
        false => CLEANER.clean(&html).to_string(),
    }
}
