-- The tables of ../sqlite/0001_registry.sql, which says what each is for. Text sorts by its bytes.

CREATE TABLE secrets (
    name  TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    value TEXT COLLATE "C" NOT NULL
);

CREATE TABLE users (
    name       TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    admin      BIGINT NOT NULL,
    disabled   BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);

CREATE TABLE tokens (
    id          TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    hash        TEXT COLLATE "C" NOT NULL UNIQUE,
    username    TEXT COLLATE "C" NOT NULL REFERENCES users,
    name        TEXT COLLATE "C" NOT NULL,
    scope       TEXT COLLATE "C" NOT NULL,
    fingerprint TEXT COLLATE "C",
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT,
    revoked     BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX tokens_by_user ON tokens (username);

CREATE TABLE login_keys (
    fingerprint TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    username    TEXT COLLATE "C",
    approved    BIGINT NOT NULL DEFAULT 0,
    address     TEXT COLLATE "C" NOT NULL,
    created_at  BIGINT NOT NULL
);

CREATE TABLE used_nonces (
    nonce      TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

CREATE TABLE namespaces (
    name        TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    private     BIGINT NOT NULL,
    cached      BIGINT NOT NULL DEFAULT 0,
    quota_bytes BIGINT,
    used_bytes  BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE members (
    namespace TEXT COLLATE "C" NOT NULL REFERENCES namespaces,
    username  TEXT COLLATE "C" NOT NULL REFERENCES users,
    role      TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (namespace, username)
);
CREATE INDEX members_by_user ON members (username);

CREATE TABLE repositories (
    name      TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    namespace TEXT COLLATE "C" NOT NULL REFERENCES namespaces
);
CREATE INDEX repositories_by_namespace ON repositories (namespace);

CREATE TABLE blobs (
    digest     TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    size       BIGINT NOT NULL,
    generation BIGINT NOT NULL DEFAULT 0,
    checked    BIGINT NOT NULL DEFAULT 0,
    damaged    BIGINT NOT NULL DEFAULT 0,
    doomed_until BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE links (
    repository TEXT COLLATE "C" NOT NULL REFERENCES repositories,
    digest     TEXT COLLATE "C" NOT NULL REFERENCES blobs,
    namespace  TEXT COLLATE "C" NOT NULL,
    touched_at BIGINT NOT NULL,
    PRIMARY KEY (repository, digest)
);
CREATE INDEX links_by_blob ON links (digest, namespace);

CREATE TABLE uploads (
    id         TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    repository TEXT COLLATE "C" NOT NULL REFERENCES repositories,
    username   TEXT COLLATE "C" NOT NULL,
    size       BIGINT NOT NULL DEFAULT 0,
    digest     TEXT COLLATE "C",
    touched_at BIGINT NOT NULL
);
CREATE INDEX uploads_by_user ON uploads (username);
CREATE INDEX uploads_by_blob ON uploads (digest);

CREATE TABLE upload_parts (
    upload TEXT COLLATE "C" NOT NULL REFERENCES uploads ON DELETE CASCADE,
    start  BIGINT NOT NULL,
    name   TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (upload, start)
);

CREATE TABLE manifests (
    repository TEXT COLLATE "C" NOT NULL REFERENCES repositories,
    digest     TEXT COLLATE "C" NOT NULL,
    media_type TEXT COLLATE "C" NOT NULL,
    size       BIGINT NOT NULL,
    connector  BIGINT NOT NULL,
    subject    TEXT COLLATE "C",
    touched_at BIGINT NOT NULL,
    descriptor TEXT COLLATE "C",
    content    TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, digest)
);
CREATE INDEX manifests_by_subject ON manifests (repository, subject, digest)
    WHERE subject IS NOT NULL;

CREATE TABLE manifest_parts (
    repository TEXT COLLATE "C" NOT NULL,
    manifest   TEXT COLLATE "C" NOT NULL,
    kind       TEXT COLLATE "C" NOT NULL,
    part       TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, manifest, kind, part),
    FOREIGN KEY (repository, manifest) REFERENCES manifests ON DELETE CASCADE
);
CREATE INDEX manifest_parts_by_part ON manifest_parts (repository, part, kind);

CREATE TABLE tags (
    repository TEXT COLLATE "C" NOT NULL,
    name       TEXT COLLATE "C" NOT NULL,
    digest     TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, name),
    FOREIGN KEY (repository, digest) REFERENCES manifests
);
CREATE INDEX tags_by_manifest ON tags (repository, digest);

CREATE TABLE versions (
    repository  TEXT COLLATE "C" NOT NULL REFERENCES repositories,
    tag         TEXT COLLATE "C" NOT NULL,
    digest      TEXT COLLATE "C" NOT NULL,
    stable_rank TEXT COLLATE "C",
    yank_reason TEXT COLLATE "C",
    PRIMARY KEY (repository, tag)
);
CREATE INDEX versions_by_rank ON versions (repository, stable_rank);
CREATE INDEX versions_by_manifest ON versions (repository, digest);

CREATE TABLE holds (
    id         TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

CREATE TABLE leases (
    name       TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    holder     TEXT COLLATE "C" NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE changes (
    sequence  BIGINT NOT NULL PRIMARY KEY,
    at        BIGINT NOT NULL,
    actor     TEXT COLLATE "C" NOT NULL,
    action    TEXT COLLATE "C" NOT NULL,
    subject   TEXT COLLATE "C" NOT NULL,
    namespace TEXT COLLATE "C",
    tag       TEXT COLLATE "C",
    digest    TEXT COLLATE "C",
    detail    TEXT COLLATE "C"
);

CREATE TABLE indexed (
    sequence BIGINT NOT NULL
);
INSERT INTO indexed VALUES (0);

CREATE TABLE releases (
    repository   TEXT COLLATE "C" NOT NULL REFERENCES repositories,
    tag          TEXT COLLATE "C" NOT NULL,
    digest       TEXT COLLATE "C" NOT NULL,
    publisher    TEXT COLLATE "C" NOT NULL,
    published_at BIGINT NOT NULL,
    updated_at   BIGINT NOT NULL,
    is_version   BIGINT NOT NULL,
    PRIMARY KEY (repository, tag)
);
CREATE INDEX releases_of_versions ON releases (repository, tag) WHERE is_version = 1;
CREATE INDEX releases_by_manifest ON releases (repository, digest);
CREATE INDEX releases_by_time ON releases (updated_at);

CREATE TABLE descriptions (
    repository TEXT COLLATE "C" NOT NULL,
    digest     TEXT COLLATE "C" NOT NULL,
    connector  TEXT COLLATE "C" NOT NULL,
    readme     TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, digest),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);

CREATE TABLE listings (
    repository  TEXT COLLATE "C" NOT NULL PRIMARY KEY REFERENCES repositories,
    namespace   TEXT COLLATE "C" NOT NULL,
    tag         TEXT COLLATE "C" NOT NULL,
    digest      TEXT COLLATE "C" NOT NULL,
    description TEXT COLLATE "C" NOT NULL,
    has_icon    BIGINT NOT NULL,
    tools       BIGINT,
    updated_at  BIGINT NOT NULL
);
CREATE INDEX listings_by_time ON listings (updated_at DESC, repository);
CREATE INDEX listings_by_namespace ON listings (namespace, repository);

CREATE TABLE pulls (
    repository TEXT COLLATE "C" NOT NULL PRIMARY KEY REFERENCES repositories,
    count      BIGINT NOT NULL
);
CREATE INDEX pulls_by_count ON pulls (count DESC, repository);

-- Without accents, and without the marks that would make several words one address or path.
CREATE FUNCTION plain(TEXT) RETURNS TEXT IMMUTABLE LANGUAGE SQL
    RETURN translate(regexp_replace(normalize($1, NFD), '[\u0300-\u036f]', '', 'g'), '/._-:@<>', '        ');

-- English without its stop words, since a connector may be called `now`.
CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, LANGUAGE = english);
CREATE TEXT SEARCH CONFIGURATION stems (COPY = english);
ALTER TEXT SEARCH CONFIGURATION stems ALTER MAPPING REPLACE english_stem WITH stems;

-- A search. It has `=` for `:`, which `plain` would take out.
CREATE FUNCTION wanted(TEXT) RETURNS tsquery IMMUTABLE LANGUAGE SQL
    RETURN to_tsquery('stems', replace(plain($1), '=', ':'));

CREATE TABLE passages (
    id         BIGINT GENERATED ALWAYS AS IDENTITY,
    repository TEXT COLLATE "C" NOT NULL REFERENCES listings ON DELETE CASCADE,
    namespace  TEXT COLLATE "C" NOT NULL,
    tool       TEXT COLLATE "C",
    title      TEXT COLLATE "C" NOT NULL,
    body       TEXT COLLATE "C" NOT NULL,
    words      tsvector GENERATED ALWAYS AS (
        setweight(to_tsvector('stems', plain(title)), 'A')
        || setweight(to_tsvector('stems', plain(body)), 'C')
    ) STORED
);
CREATE INDEX passages_by_repository ON passages (repository);
CREATE INDEX passage_words ON passages USING gin (words);
