//! Full-text search, using the index that each database provides.

use mcpdepot_manifests::api::FoundTool;
use mcpdepot_manifests::{Repository, Username};

use super::catalogue::{Viewer, visible};
use super::namespaces::namespace_access;
use super::query::parse;
use super::{Dialect, NamespaceAccess, Sql};
use crate::error::Result;

/// A passage that has the words that were asked for.
pub(crate) struct Hit {
    pub repository: Repository,
    pub passage: i64,
    pub tool: Option<FoundTool>,
    /// Higher is better. It is the sum of the scores that each word would get on its own.
    pub score: i64,
}

/// A word to search for. It contains only letters and digits.
pub(crate) struct Word {
    text: String,
    /// Where the word also matches longer words that start with it, if anywhere.
    prefix: Option<SearchScope>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SearchScope {
    Title,
    Anywhere,
}

type HitRow = (String, i64, Option<String>, String, i64, i64, i64, Option<String>);

const SQLITE: &str = visible!(
    "p.repository, p.id, p.tool, p.body, CAST(bm25(passage_words, 4.0, 1.0) * -1e12 AS BIGINT)",
    "passage_words CROSS JOIN passages p ON p.id = passage_words.rowid",
    "p.namespace",
    "passage_words MATCH $3 ORDER BY passage_words.rowid DESC LIMIT $4"
);

const SQLITE_NTH: &str = visible!(
    "p.id",
    "passage_words CROSS JOIN passages p ON p.id = passage_words.rowid",
    "p.namespace",
    "passage_words MATCH $3 LIMIT 1 OFFSET $4"
);

/// `ts_rank` returns the mean over the words, so it is multiplied by their number, `$5`, to get the
/// sum.
const POSTGRES: &str = visible!(
    "p.repository, p.id, p.tool, p.body, CAST(ts_rank(p.words, (SELECT wanted(replace($3, '&', '|')))) * 1e12 * $5 AS BIGINT)",
    "passages p",
    "p.namespace",
    "p.words @@ wanted($3) LIMIT $4"
);

impl Sql<'_> {
    /// Decides where a word may match as a prefix. SQLite reads every match of a prefix before it
    /// returns the first. So a word that already has more than `max` exact matches is used as a
    /// prefix only in titles.
    pub(crate) async fn word(
        &mut self,
        (user, admin): Viewer<'_>,
        text: String,
        max: u64,
    ) -> Result<Word> {
        if text.len() <= 2 {
            return Ok(Word { text, prefix: None });
        }
        let (user, quoted) = (user.map(Username::as_str), format!(r#""{text}""#));
        let is_common = self.dialect == Dialect::Sqlite
            && self.exists(SQLITE_NTH, &[&user, &admin, &quoted, &max]).await?;
        Ok(Word {
            text,
            prefix: Some(if is_common { SearchScope::Title } else { SearchScope::Anywhere }),
        })
    }

    /// Finds up to `max` passages that contain all of `words`. They are not necessarily the best
    /// ones, since finding those would mean scoring every match.
    pub(crate) async fn hits(
        &mut self,
        (user, admin): Viewer<'_>,
        words: &[Word],
        within: SearchScope,
        max: u64,
    ) -> Result<Vec<(Hit, NamespaceAccess)>> {
        // An exact match satisfies both forms of the term, so it scores higher than a prefix match.
        let ([whole, start], or, and) = match (self.dialect, within) {
            (Dialect::Sqlite, SearchScope::Title) => {
                ([r#"title:"W""#, r#"title:"W"*"#], " OR ", " AND ")
            }
            (Dialect::Sqlite, SearchScope::Anywhere) => ([r#""W""#, r#""W"*"#], " OR ", " AND "),
            (Dialect::Postgres, SearchScope::Title) => (["W=A", "W=*A"], " | ", " & "),
            (Dialect::Postgres, SearchScope::Anywhere) => (["W", "W=*"], " | ", " & "),
        };
        let term = |Word { text, prefix }: &Word| {
            let is_prefix =
                prefix.is_some_and(|place| place == SearchScope::Anywhere || place == within);
            let forms = if is_prefix { format!("({whole}{or}{start})") } else { whole.into() };
            forms.replace('W', text)
        };
        let wanted = words.iter().map(term).collect::<Vec<_>>().join(and);
        let (user, count) = (user.map(Username::as_str), words.len() as u64);
        let rows: Vec<HitRow> = match self.dialect {
            Dialect::Sqlite => self.all(SQLITE, &[&user, &admin, &wanted, &max]).await?,
            Dialect::Postgres => {
                self.all(POSTGRES, &[&user, &admin, &wanted, &max, &count]).await?
            }
        };
        let hit =
            |(repository, passage, tool, description, score, private, cached, role): HitRow| {
                let tool = tool.map(|name| FoundTool { name, description });
                let hit = Hit { repository: parse(&repository)?, passage, tool, score };
                Ok((hit, namespace_access(private, cached, role)?))
            };
        rows.into_iter().map(hit).collect()
    }
}
