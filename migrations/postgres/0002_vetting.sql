-- The tables of ../sqlite/0002_vetting.sql, which says what each is for.

ALTER TABLE namespaces ADD COLUMN require_approval BIGINT NOT NULL DEFAULT 0;
ALTER TABLE namespaces ADD COLUMN deleted BIGINT NOT NULL DEFAULT 0;

ALTER TABLE changes ADD COLUMN token TEXT COLLATE "C";
ALTER TABLE changes ADD COLUMN address TEXT COLLATE "C";

CREATE TABLE revocations (
    repository TEXT COLLATE "C" NOT NULL REFERENCES repositories,
    digest     TEXT COLLATE "C" NOT NULL,
    record     TEXT COLLATE "C" NOT NULL,
    own        BIGINT NOT NULL,
    PRIMARY KEY (repository, digest)
);

CREATE TABLE approvals (
    repository TEXT COLLATE "C" NOT NULL REFERENCES repositories,
    digest     TEXT COLLATE "C" NOT NULL,
    state      TEXT COLLATE "C" NOT NULL,
    publisher  TEXT COLLATE "C" NOT NULL,
    pushed_at  BIGINT NOT NULL,
    reason     TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, digest)
);
CREATE INDEX approvals_that_wait ON approvals (pushed_at) WHERE state = 'waiting';

CREATE TABLE withheld (
    repository TEXT COLLATE "C" NOT NULL REFERENCES repositories,
    digest     TEXT COLLATE "C" NOT NULL,
    cause      TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, digest, cause)
);

CREATE TABLE deferred_tags (
    repository TEXT COLLATE "C" NOT NULL,
    name       TEXT COLLATE "C" NOT NULL,
    digest     TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, name),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);

CREATE TABLE publications (
    repository   TEXT COLLATE "C" NOT NULL REFERENCES repositories,
    digest       TEXT COLLATE "C" NOT NULL,
    published_at BIGINT NOT NULL,
    carried      BIGINT NOT NULL,
    PRIMARY KEY (repository, digest)
);
CREATE INDEX own_publications ON publications (repository) WHERE carried = 0;
INSERT INTO publications
SELECT m.repository, m.digest, MIN(c.at), 0 FROM changes c
JOIN manifests m ON m.repository = c.subject AND m.digest = c.digest
WHERE c.action = 'tag.set' AND m.connector = 1 GROUP BY m.repository, m.digest;

CREATE TABLE mirrored (
    repository TEXT COLLATE "C" NOT NULL PRIMARY KEY REFERENCES repositories,
    as_of      BIGINT
);

CREATE TABLE scans (
    layer  TEXT COLLATE "C" NOT NULL PRIMARY KEY REFERENCES blobs ON DELETE CASCADE,
    result TEXT COLLATE "C" NOT NULL
);

CREATE TABLE packages (
    layer   TEXT COLLATE "C" NOT NULL REFERENCES scans ON DELETE CASCADE,
    package TEXT COLLATE "C" NOT NULL,
    version TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (layer, package, version)
);
CREATE INDEX packages_by_name ON packages (package, version);

CREATE TABLE release_layers (
    repository TEXT COLLATE "C" NOT NULL,
    digest     TEXT COLLATE "C" NOT NULL,
    layer      TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, digest, layer),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);
CREATE INDEX release_layers_by_layer ON release_layers (layer);

CREATE TABLE unexamined (
    repository TEXT COLLATE "C" NOT NULL,
    digest     TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, digest),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);
INSERT INTO unexamined SELECT repository, digest FROM publications;

CREATE TABLE advisories (
    id       TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    modified BIGINT NOT NULL,
    record   TEXT COLLATE "C" NOT NULL
);
CREATE INDEX advisories_by_time ON advisories (modified);

CREATE TABLE advisory_packages (
    package  TEXT COLLATE "C" NOT NULL,
    advisory TEXT COLLATE "C" NOT NULL REFERENCES advisories,
    PRIMARY KEY (package, advisory)
);
CREATE INDEX advisory_packages_by_advisory ON advisory_packages (advisory);

CREATE TABLE findings (
    repository TEXT COLLATE "C" NOT NULL,
    digest     TEXT COLLATE "C" NOT NULL,
    package    TEXT COLLATE "C" NOT NULL,
    advisory   TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, digest, package, advisory),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);

CREATE TABLE pull_log (
    repository TEXT COLLATE "C" NOT NULL REFERENCES repositories,
    digest     TEXT COLLATE "C" NOT NULL,
    username   TEXT COLLATE "C" NOT NULL,
    token      TEXT COLLATE "C" NOT NULL,
    address    TEXT COLLATE "C" NOT NULL,
    first_at   BIGINT NOT NULL,
    last_at    BIGINT NOT NULL,
    count      BIGINT NOT NULL,
    PRIMARY KEY (repository, digest, username, token, address)
);
CREATE INDEX pull_log_by_time ON pull_log (last_at);

CREATE TABLE webhooks (
    id         TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    url        TEXT COLLATE "C" NOT NULL,
    secret     TEXT COLLATE "C" NOT NULL,
    events     TEXT COLLATE "C" NOT NULL,
    sequence   BIGINT NOT NULL,
    last_error TEXT COLLATE "C"
);

CREATE TABLE deliveries (
    webhook  TEXT COLLATE "C" NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    sequence BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    due_at   BIGINT NOT NULL,
    PRIMARY KEY (webhook, sequence)
);
CREATE INDEX deliveries_in_order ON deliveries (webhook, attempts, sequence);
