ALTER TABLE namespaces ADD COLUMN require_approval BIGINT NOT NULL DEFAULT 0;
-- A deleted namespace keeps its row, so that nobody else can take its name.
ALTER TABLE namespaces ADD COLUMN deleted BIGINT NOT NULL DEFAULT 0;

ALTER TABLE changes ADD COLUMN token TEXT;
ALTER TABLE changes ADD COLUMN address TEXT;

-- The newest record for each digest. Never deleted, not even with the manifest.
CREATE TABLE revocations (
    repository TEXT NOT NULL REFERENCES repositories,
    digest     TEXT NOT NULL,
    record     TEXT NOT NULL, -- JSON
    own        BIGINT NOT NULL, -- it was revoked here, so an undo that a mirror brings does not count
    PRIMARY KEY (repository, digest)
);

-- Never deleted, so that pushing a rejected manifest again does not reopen it.
CREATE TABLE approvals (
    repository TEXT   NOT NULL REFERENCES repositories,
    digest     TEXT   NOT NULL,
    state      TEXT   NOT NULL, -- 'waiting', 'approved' or 'rejected'
    publisher  TEXT   NOT NULL,
    pushed_at  BIGINT NOT NULL,
    reason     TEXT   NOT NULL,
    PRIMARY KEY (repository, digest)
);
CREATE INDEX approvals_that_wait ON approvals (pushed_at) WHERE state = 'waiting';

-- The manifests that are not served to everyone, worked out from the two tables above.
CREATE TABLE withheld (
    repository TEXT NOT NULL REFERENCES repositories,
    digest     TEXT NOT NULL,
    cause      TEXT NOT NULL, -- 'approval', or the digest of a row in `revocations`
    PRIMARY KEY (repository, digest, cause)
);

-- Tags that will move to a manifest once it is approved.
CREATE TABLE deferred_tags (
    repository TEXT NOT NULL,
    name       TEXT NOT NULL,
    digest     TEXT NOT NULL,
    PRIMARY KEY (repository, name),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);

-- When a connector first got a tag.
CREATE TABLE publications (
    repository   TEXT   NOT NULL REFERENCES repositories,
    digest       TEXT   NOT NULL,
    published_at BIGINT NOT NULL,
    carried      BIGINT NOT NULL, -- the time is from the origin, and a mirror brought it
    PRIMARY KEY (repository, digest)
);
CREATE INDEX own_publications ON publications (repository) WHERE carried = 0;
INSERT INTO publications
SELECT m.repository, m.digest, MIN(c.at), 0 FROM changes c
JOIN manifests m ON m.repository = c.subject AND m.digest = c.digest
WHERE c.action = 'tag.set' AND m.connector = 1 GROUP BY m.repository, m.digest;

-- The repositories whose origin is another registry.
CREATE TABLE mirrored (
    repository TEXT NOT NULL PRIMARY KEY REFERENCES repositories,
    as_of      BIGINT -- when the origin last confirmed the revocations; NULL if unknown
);

CREATE TABLE scans (
    layer  TEXT NOT NULL PRIMARY KEY REFERENCES blobs ON DELETE CASCADE,
    result TEXT NOT NULL -- JSON
);

CREATE TABLE packages (
    layer   TEXT NOT NULL REFERENCES scans ON DELETE CASCADE,
    package TEXT NOT NULL, -- the ecosystem and the normalized name
    version TEXT NOT NULL,
    PRIMARY KEY (layer, package, version)
);
CREATE INDEX packages_by_name ON packages (package, version);

-- The archives of each connector that has had a tag, across all its variants.
CREATE TABLE release_layers (
    repository TEXT NOT NULL,
    digest     TEXT NOT NULL,
    layer      TEXT NOT NULL,
    PRIMARY KEY (repository, digest, layer),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);
CREATE INDEX release_layers_by_layer ON release_layers (layer);

-- The connectors whose packages have yet to be listed, or compared with new advisories.
CREATE TABLE unexamined (
    repository TEXT NOT NULL,
    digest     TEXT NOT NULL,
    PRIMARY KEY (repository, digest),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);
INSERT INTO unexamined SELECT repository, digest FROM publications;

CREATE TABLE advisories (
    id       TEXT   NOT NULL PRIMARY KEY,
    modified BIGINT NOT NULL,
    record   TEXT   NOT NULL -- JSON
);
CREATE INDEX advisories_by_time ON advisories (modified);

CREATE TABLE advisory_packages (
    package  TEXT NOT NULL,
    advisory TEXT NOT NULL REFERENCES advisories,
    PRIMARY KEY (package, advisory)
);
CREATE INDEX advisory_packages_by_advisory ON advisory_packages (advisory);

-- The findings that have been announced, with one row for each of a finding's ids.
CREATE TABLE findings (
    repository TEXT NOT NULL,
    digest     TEXT NOT NULL,
    package    TEXT NOT NULL, -- a package URL
    advisory   TEXT NOT NULL,
    PRIMARY KEY (repository, digest, package, advisory),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);

-- Who fetched each manifest. The user and the token are empty for an anonymous caller.
CREATE TABLE pull_log (
    repository TEXT   NOT NULL REFERENCES repositories,
    digest     TEXT   NOT NULL,
    username   TEXT   NOT NULL,
    token      TEXT   NOT NULL,
    address    TEXT   NOT NULL,
    first_at   BIGINT NOT NULL,
    last_at    BIGINT NOT NULL,
    count      BIGINT NOT NULL,
    PRIMARY KEY (repository, digest, username, token, address)
);
CREATE INDEX pull_log_by_time ON pull_log (last_at);

CREATE TABLE webhooks (
    id         TEXT   NOT NULL PRIMARY KEY,
    url        TEXT   NOT NULL,
    secret     TEXT   NOT NULL,
    events     TEXT   NOT NULL, -- JSON
    sequence   BIGINT NOT NULL, -- the last change that was looked at for it
    last_error TEXT
);

CREATE TABLE deliveries (
    webhook  TEXT   NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    sequence BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    due_at   BIGINT NOT NULL,
    PRIMARY KEY (webhook, sequence)
);
CREATE INDEX deliveries_in_order ON deliveries (webhook, attempts, sequence);
