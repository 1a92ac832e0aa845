//! Reading the catalogue's tables.

use mcpdepot_manifests::api::{Listing, Time};
use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::status::Revocation;
use mcpdepot_manifests::{Digest, Repository, Tag, Username, json};

use super::namespaces::namespace_access;
use super::query::{Bind, Values, from_json, parse, unsigned};
use super::withheld::is_approved;
use super::{NamespaceAccess, Sql};
use crate::error::Result;

/// Who a query is made for: the user, if any, and whether they are an administrator.
pub(crate) type Viewer<'a> = (Option<&'a Username>, bool);
type Text = Option<String>;

/// A page has this many stable versions, and as many other tags.
const PAGE_OF_RELEASES: usize = 50;
/// The most memory that a stored description may take once it is parsed.
const MAX_DESCRIPTION_TREE: usize = 1 << 20;

/// A tag of a connector.
#[derive(Clone)]
pub(crate) struct Release {
    pub repository: Repository,
    pub tag: Tag,
    pub digest: Digest,
    pub publisher: String,
    pub published_at: Time,
    pub updated_at: Time,
    /// The reason, if it is yanked. A tag that is no version is yanked if all its content's versions are.
    pub yanked: Option<String>,
    /// The reason, if it is revoked.
    pub revoked: Option<String>,
    pub is_deleted: bool,
    /// Whether this is the release that represents its repository in lists.
    pub is_latest: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// Leaves out the connectors that are yanked or revoked.
    Newest,
    MostPulled,
}

/// The filters of a request to the MCP registry API.
#[derive(Default)]
pub(crate) struct VersionFilter {
    /// The repository and tag of the last version on the previous page.
    pub after: (String, String),
    pub since: Option<Time>,
    pub tag: Option<String>,
    pub only_latest: bool,
    pub with_deleted: bool,
}

/// Builds a `SELECT` over `$from` that returns only rows which the user may be able to see.
/// `$namespace` is the column that holds each row's namespace. The query takes the user as `$1`,
/// and whether they are an administrator as `$2`. Each row ends with the three columns of a
/// [`NamespaceAccess`].
macro_rules! visible {
    ($columns:expr, $from:expr, $namespace:literal, $rest:expr) => {
        concat!(
            "SELECT ",
            $columns,
            ", n.private, n.cached, m.role FROM ",
            $from,
            " JOIN namespaces n ON n.name = ",
            $namespace,
            " LEFT JOIN roles m ON m.namespace = n.name AND m.username = $1
              WHERE (n.private = 0 OR n.cached = 1 OR m.role IS NOT NULL OR $2 = 1) AND ",
            $rest
        )
    };
}

pub(super) use visible;

macro_rules! listings {
    ($rest:literal) => {
        visible!(
            "l.repository, l.tag, l.digest, l.description, l.has_icon, l.tools, l.updated_at,
             COALESCE(p.count, 0), v.yank_reason,
             (SELECT MAX(cause) FROM withheld w WHERE w.repository = l.repository AND w.digest = l.digest)",
            "listings l LEFT JOIN pulls p USING (repository)
             LEFT JOIN versions v ON v.repository = l.repository AND v.tag = l.tag",
            "l.namespace",
            $rest
        )
    };
}

macro_rules! releases {
    ($rest:expr) => {
        visible!(
            "r.repository, r.tag, r.digest, r.publisher, r.published_at, r.updated_at,
             CASE WHEN v.tag IS NOT NULL THEN v.yank_reason ELSE
                 (SELECT CASE WHEN COUNT(*) = COUNT(yank_reason) THEN MAX(yank_reason) END
                  FROM versions y WHERE y.repository = r.repository AND y.digest = r.digest) END,
             t.name, l.tag,
             (SELECT MAX(record) FROM withheld w JOIN revocations k ON k.repository = w.repository
              AND k.digest = w.cause WHERE w.repository = r.repository AND w.digest = r.digest)",
            "releases r JOIN repositories o ON o.name = r.repository
             LEFT JOIN versions v ON v.repository = r.repository AND v.tag = r.tag
             LEFT JOIN tags t ON t.repository = r.repository AND t.name = r.tag AND t.digest = r.digest
             LEFT JOIN manifests f ON f.repository = r.repository AND f.digest = r.digest
             LEFT JOIN listings l ON l.repository = r.repository AND l.tag = r.tag",
            "o.namespace",
            concat!(is_approved!("r.repository", "r.digest"), "AND ", $rest)
        )
    };
}

/// Selects among the tags of the repository `$3` that point to a connector, whoever may see them.
/// `COALESCE` keeps the joins from being reordered, so that an index on `releases` gives the order.
macro_rules! releases_in {
    ($rest:literal) => {
        releases!(concat!(
            "r.repository = $3 AND COALESCE(t.name, '') <> '' AND COALESCE(f.connector, 0) = 1 ",
            $rest
        ))
    };
}

type ListingRow =
    (String, String, String, String, i64, Option<i64>, i64, i64, Text, Text, i64, i64, Text);
type ReleaseRow =
    (String, String, String, String, i64, i64, Text, Text, Text, Text, i64, i64, Text);

fn listing(row: ListingRow) -> Result<(Listing, NamespaceAccess)> {
    let (
        repository,
        tag,
        digest,
        description,
        icon,
        tools,
        at,
        pulls,
        yank,
        withheld,
        private,
        cached,
        role,
    ) = row;
    let listing = Listing {
        repository: parse(&repository)?,
        tag: parse(&tag)?,
        digest: parse(&digest)?,
        description,
        private: private != 0,
        yanked: yank.is_some(),
        revoked: withheld.is_some(),
        has_icon: icon != 0,
        tools: tools.map(unsigned),
        pulls: unsigned(pulls),
        updated_at: Time::from_millis(at),
        tool: None,
        matching_tools: Vec::new(),
    };
    Ok((listing, namespace_access(private, cached, role)?))
}

fn release(row: ReleaseRow) -> Result<(Release, NamespaceAccess)> {
    let (
        repository,
        tag,
        digest,
        publisher,
        published,
        updated,
        yanked,
        live,
        latest,
        revocation,
        private,
        cached,
        role,
    ) = row;
    let release = Release {
        repository: parse(&repository)?,
        tag: parse(&tag)?,
        digest: parse(&digest)?,
        publisher,
        published_at: Time::from_millis(published),
        updated_at: Time::from_millis(updated),
        yanked,
        revoked: revocation
            .map(|json| from_json::<Revocation>(&json))
            .transpose()?
            .map(|r| r.reason),
        is_deleted: live.is_none(),
        is_latest: latest.is_some(),
    };
    Ok((release, namespace_access(private, cached, role)?))
}

impl Sql<'_> {
    pub(crate) async fn listings(
        &mut self,
        (user, admin): Viewer<'_>,
        order: Order,
        [offset, limit]: [u64; 2],
    ) -> Result<Vec<(Listing, NamespaceAccess)>> {
        let user = user.map(Username::as_str);
        // Each ordering matches an index, so a query reads only the rows of its page.
        let query = match order {
            Order::Newest => {
                listings!(
                    "v.yank_reason IS NULL
                     AND NOT EXISTS (SELECT 1 FROM withheld h WHERE h.repository = l.repository AND h.digest = l.digest)
                     ORDER BY l.updated_at DESC, l.repository LIMIT $3 OFFSET $4"
                )
            }
            Order::MostPulled => {
                listings!("p.count > 0 ORDER BY p.count DESC, p.repository LIMIT $3 OFFSET $4")
            }
        };
        self.all(query, &[&user, &admin, &limit, &offset]).await?.into_iter().map(listing).collect()
    }

    /// One repository's listing. This does not check access, so the caller must have done so.
    pub(crate) async fn listing(&mut self, repository: &Repository) -> Result<Option<Listing>> {
        let row =
            self.first(listings!("l.repository = $3"), &[&None::<&str>, &true, repository]).await?;
        Ok(row.map(listing).transpose()?.map(|(listing, _)| listing))
    }

    /// Runs a query from `releases_in!`, whose own values start at `$4`. This does not check access.
    async fn releases_in(
        &mut self,
        repository: &Repository,
        query: &'static str,
        values: Values<'_>,
    ) -> Result<Vec<Release>> {
        let values = [&[&None::<&str> as &dyn Bind, &true, repository], values].concat();
        self.all(query, &values).await?.into_iter().map(|row| Ok(release(row)?.0)).collect()
    }

    /// All the tags of a repository that point to a connector.
    pub(crate) async fn releases(&mut self, repository: &Repository) -> Result<Vec<Release>> {
        self.releases_in(repository, releases_in!(""), &[]).await
    }

    pub(crate) async fn release(
        &mut self,
        repository: &Repository,
        tag: &Tag,
    ) -> Result<Option<Release>> {
        Ok(self.releases_in(repository, releases_in!("AND r.tag = $4"), &[tag]).await?.pop())
    }

    /// The highest few of a manifest's tags.
    pub(crate) async fn highest_releases_of(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Vec<Release>> {
        let query = releases_in!(
            "AND r.digest = $4 ORDER BY r.stable_rank DESC, r.published_at DESC LIMIT $5"
        );
        self.releases_in(repository, query, &[digest, &(PAGE_OF_RELEASES as u64)]).await
    }

    /// The highest stable versions and the newest other tags, after those on the `earlier` pages.
    /// Also returns whether there is another page.
    pub(crate) async fn page_of_releases(
        &mut self,
        repository: &Repository,
        earlier: usize,
    ) -> Result<(Vec<Release>, bool)> {
        let (limit, offset) =
            (PAGE_OF_RELEASES as u64 + 1, earlier.saturating_mul(PAGE_OF_RELEASES) as u64);
        let (mut page, mut has_more) = (Vec::new(), false);
        for query in [
            releases_in!("AND r.stable_rank > '' ORDER BY r.stable_rank DESC LIMIT $4 OFFSET $5"),
            releases_in!("AND r.stable_rank = '' ORDER BY r.published_at DESC LIMIT $4 OFFSET $5"),
        ] {
            let found = self.releases_in(repository, query, &[&limit, &offset]).await?;
            has_more |= found.len() > PAGE_OF_RELEASES;
            page.extend(found.into_iter().take(PAGE_OF_RELEASES));
        }
        Ok((page, has_more))
    }

    /// The next page of versions across all connectors, in order of repository and tag.
    pub(crate) async fn all_versions(
        &mut self,
        (user, admin): Viewer<'_>,
        filter: &VersionFilter,
    ) -> Result<Vec<(Release, NamespaceAccess)>> {
        // `COALESCE(…) <> ''` stands in for `IS NOT NULL`. Given the latter, PostgreSQL switches to
        // an inner join, underestimates its rows, and sorts all of them.
        let query = releases!(
            "r.is_version = 1 AND COALESCE(v.tag, '') <> '' AND (r.repository, r.tag) > ($3, $4) AND r.updated_at >= $5
             AND ($6 IS NULL OR r.tag = $6) AND ($7 = 0 OR COALESCE(l.tag, '') <> '')
             AND ($8 = 1 OR (COALESCE(t.name, '') <> '' AND NOT EXISTS
                 (SELECT 1 FROM withheld h WHERE h.repository = r.repository AND h.digest = r.digest)))
             ORDER BY r.repository, r.tag LIMIT 200"
        );
        let VersionFilter { after, since, tag, only_latest, with_deleted } = filter;
        let (user, since) = (user.map(Username::as_str), since.map_or(0, Time::millis));
        let rows = self
            .all(
                query,
                &[&user, &admin, &after.0, &after.1, &since, tag, only_latest, with_deleted],
            )
            .await?;
        rows.into_iter().map(release).collect()
    }

    /// A connector's config, without its tools, prompts and resources, and its README.
    pub(crate) async fn description(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<(Connector, String)>> {
        let query =
            "SELECT connector, readme FROM descriptions WHERE repository = $1 AND digest = $2";
        let row: Option<(String, String)> = self.first(query, &[repository, digest]).await?;
        let connector = |config: &str| {
            serde_json::from_value(json::abridged(config, MAX_DESCRIPTION_TREE)?.value)
        };
        Ok(row.map(|(config, readme)| (connector(&config).unwrap_or_default(), readme)))
    }
}
