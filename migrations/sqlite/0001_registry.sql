-- Values that every server process must share, such as the key that signs short-lived tokens.
CREATE TABLE secrets (
    name  TEXT NOT NULL PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE users (
    name       TEXT   NOT NULL PRIMARY KEY,
    admin      BIGINT NOT NULL,
    disabled   BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);

CREATE TABLE tokens (
    id          TEXT   NOT NULL PRIMARY KEY,
    hash        TEXT   NOT NULL UNIQUE,
    username    TEXT   NOT NULL REFERENCES users,
    name        TEXT   NOT NULL,
    scope       TEXT   NOT NULL, -- JSON
    fingerprint TEXT,            -- of the key that signed in for it
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT,
    revoked     BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX tokens_by_user ON tokens (username);

CREATE TABLE login_keys (
    fingerprint TEXT   NOT NULL PRIMARY KEY,
    username    TEXT,            -- only a claim, until the key is approved
    approved    BIGINT NOT NULL DEFAULT 0,
    address     TEXT   NOT NULL,
    created_at  BIGINT NOT NULL
);

CREATE TABLE used_nonces (
    nonce      TEXT   NOT NULL PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

CREATE TABLE namespaces (
    name        TEXT   NOT NULL PRIMARY KEY,
    private     BIGINT NOT NULL,
    cached      BIGINT NOT NULL DEFAULT 0, -- it is a copy of the upstream's
    quota_bytes BIGINT,          -- NULL: the server's default; negative: none
    used_bytes  BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE members (
    namespace TEXT NOT NULL REFERENCES namespaces,
    username  TEXT NOT NULL REFERENCES users,
    role      TEXT NOT NULL,
    PRIMARY KEY (namespace, username)
);
CREATE INDEX members_by_user ON members (username);

CREATE TABLE repositories (
    name      TEXT NOT NULL PRIMARY KEY,
    namespace TEXT NOT NULL REFERENCES namespaces
);
CREATE INDEX repositories_by_namespace ON repositories (namespace);

-- A row comes before its file and goes with it, so no file is ever without one.
CREATE TABLE blobs (
    digest     TEXT   NOT NULL PRIMARY KEY,
    size       BIGINT NOT NULL,
    generation BIGINT NOT NULL DEFAULT 0, -- how often its file has been replaced
    checked    BIGINT NOT NULL DEFAULT 0, -- it passed the archive rules
    damaged    BIGINT NOT NULL DEFAULT 0,
    doomed_until BIGINT NOT NULL DEFAULT 0 -- its file may be being deleted, so no upload may pin it
);

-- A blob can be read only through a repository that it is linked to.
CREATE TABLE links (
    repository TEXT   NOT NULL REFERENCES repositories,
    digest     TEXT   NOT NULL REFERENCES blobs,
    namespace  TEXT   NOT NULL,
    touched_at BIGINT NOT NULL, -- when its grace period began
    PRIMARY KEY (repository, digest)
);
CREATE INDEX links_by_blob ON links (digest, namespace);

CREATE TABLE uploads (
    id         TEXT   NOT NULL PRIMARY KEY,
    repository TEXT   NOT NULL REFERENCES repositories,
    username   TEXT   NOT NULL,
    size       BIGINT NOT NULL DEFAULT 0, -- bytes that are synced and acknowledged
    digest     TEXT,                      -- set while its file moves into place, to pin that blob
    touched_at BIGINT NOT NULL
);
CREATE INDEX uploads_by_user ON uploads (username);
CREATE INDEX uploads_by_blob ON uploads (digest);

-- In a bucket, each acknowledged chunk of an upload is an object of its own.
CREATE TABLE upload_parts (
    upload TEXT   NOT NULL REFERENCES uploads ON DELETE CASCADE,
    start  BIGINT NOT NULL,
    name   TEXT   NOT NULL,
    PRIMARY KEY (upload, start)
);

CREATE TABLE manifests (
    repository TEXT   NOT NULL REFERENCES repositories,
    digest     TEXT   NOT NULL,
    media_type TEXT   NOT NULL,
    size       BIGINT NOT NULL,
    connector  BIGINT NOT NULL,
    subject    TEXT,
    touched_at BIGINT NOT NULL,
    descriptor TEXT,            -- JSON, for the list of its subject's referrers
    content    TEXT   NOT NULL, -- the exact bytes
    PRIMARY KEY (repository, digest)
);
CREATE INDEX manifests_by_subject ON manifests (repository, subject, digest)
    WHERE subject IS NOT NULL;

CREATE TABLE manifest_parts (
    repository TEXT NOT NULL,
    manifest   TEXT NOT NULL,
    kind       TEXT NOT NULL, -- 'blob' or 'manifest'
    part       TEXT NOT NULL,
    PRIMARY KEY (repository, manifest, kind, part),
    FOREIGN KEY (repository, manifest) REFERENCES manifests ON DELETE CASCADE
);
CREATE INDEX manifest_parts_by_part ON manifest_parts (repository, part, kind);

CREATE TABLE tags (
    repository TEXT NOT NULL,
    name       TEXT NOT NULL,
    digest     TEXT NOT NULL,
    PRIMARY KEY (repository, name),
    FOREIGN KEY (repository, digest) REFERENCES manifests
);
CREATE INDEX tags_by_manifest ON tags (repository, digest);

-- Never deleted, so that a version cannot come back as other content.
CREATE TABLE versions (
    repository  TEXT NOT NULL REFERENCES repositories,
    tag         TEXT NOT NULL,
    digest      TEXT NOT NULL,
    stable_rank TEXT, -- NULL for a pre-release
    yank_reason TEXT, -- NULL unless it is yanked
    PRIMARY KEY (repository, tag)
);
CREATE INDEX versions_by_rank ON versions (repository, stable_rank);
CREATE INDEX versions_by_manifest ON versions (repository, digest);

-- While one of these lasts, no blob's file is deleted.
CREATE TABLE holds (
    id         TEXT   NOT NULL PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

-- Work that one server does at a time.
CREATE TABLE leases (
    name       TEXT   NOT NULL PRIMARY KEY,
    holder     TEXT   NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE changes (
    sequence  BIGINT NOT NULL PRIMARY KEY,
    at        BIGINT NOT NULL,
    actor     TEXT   NOT NULL,
    action    TEXT   NOT NULL,
    subject   TEXT   NOT NULL,
    namespace TEXT,
    tag       TEXT,
    digest    TEXT,
    detail    TEXT
);

-- The catalogue. All but `pulls` is worked out from `changes` and the content, up to `indexed`.
CREATE TABLE indexed (
    sequence BIGINT NOT NULL
);
INSERT INTO indexed VALUES (0);

CREATE TABLE releases (
    repository   TEXT   NOT NULL REFERENCES repositories,
    tag          TEXT   NOT NULL,
    digest       TEXT   NOT NULL,
    publisher    TEXT   NOT NULL,
    published_at BIGINT NOT NULL,
    updated_at   BIGINT NOT NULL,
    is_version   BIGINT NOT NULL,
    PRIMARY KEY (repository, tag)
);
CREATE INDEX releases_of_versions ON releases (repository, tag) WHERE is_version = 1;
CREATE INDEX releases_by_manifest ON releases (repository, digest);

CREATE TABLE descriptions (
    repository TEXT NOT NULL,
    digest     TEXT NOT NULL,
    connector  TEXT NOT NULL, -- JSON, without its lists
    readme     TEXT NOT NULL,
    PRIMARY KEY (repository, digest),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);

CREATE TABLE listings (
    repository  TEXT   NOT NULL PRIMARY KEY REFERENCES repositories,
    namespace   TEXT   NOT NULL,
    tag         TEXT   NOT NULL,
    digest      TEXT   NOT NULL,
    description TEXT   NOT NULL,
    has_icon    BIGINT NOT NULL,
    tools       BIGINT,
    updated_at  BIGINT NOT NULL
);
CREATE INDEX listings_by_time ON listings (updated_at DESC, repository);
CREATE INDEX listings_by_namespace ON listings (namespace, repository);

CREATE TABLE pulls (
    repository TEXT   NOT NULL PRIMARY KEY REFERENCES repositories,
    count      BIGINT NOT NULL
);
CREATE INDEX pulls_by_count ON pulls (count DESC, repository);

-- One row for a listing, and one for each of its tools.
CREATE TABLE passages (
    id         INTEGER PRIMARY KEY,
    repository TEXT NOT NULL REFERENCES listings ON DELETE CASCADE,
    namespace  TEXT NOT NULL,
    tool       TEXT,
    title      TEXT NOT NULL,
    body       TEXT NOT NULL
);
CREATE INDEX passages_by_repository ON passages (repository);

CREATE VIRTUAL TABLE passage_words USING fts5 (
    title, body, content = passages, content_rowid = id, tokenize = 'porter unicode61'
);
CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN
    INSERT INTO passage_words (rowid, title, body) VALUES (new.id, new.title, new.body);
END;
CREATE TRIGGER passage_removed AFTER DELETE ON passages BEGIN
    INSERT INTO passage_words (passage_words, rowid, title, body)
    VALUES ('delete', old.id, old.title, old.body);
END;
