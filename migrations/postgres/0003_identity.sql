-- The tables of ../sqlite/0003_identity.sql, which says what each is for.

ALTER TABLE users ADD COLUMN robot_of TEXT COLLATE "C";

ALTER TABLE tokens ADD COLUMN kind TEXT COLLATE "C" NOT NULL DEFAULT 'token';
ALTER TABLE tokens ADD COLUMN parent TEXT COLLATE "C";
ALTER TABLE tokens ADD COLUMN last_used_at BIGINT;
ALTER TABLE tokens ADD COLUMN build TEXT COLLATE "C";
CREATE INDEX tokens_by_parent ON tokens (parent);

ALTER TABLE namespaces ADD COLUMN require_trusted_publishing BIGINT NOT NULL DEFAULT 0;

CREATE TABLE identities (
    username        TEXT COLLATE "C" NOT NULL PRIMARY KEY REFERENCES users,
    issuer          TEXT COLLATE "C" NOT NULL,
    subject         TEXT COLLATE "C" NOT NULL,
    refresh_token   TEXT COLLATE "C",
    check_at        BIGINT,
    confirmed_until BIGINT,
    UNIQUE (issuer, subject)
);
CREATE INDEX identities_by_check ON identities (check_at);

CREATE TABLE device_logins (
    hash       TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    user_code  TEXT COLLATE "C" NOT NULL UNIQUE,
    address    TEXT COLLATE "C" NOT NULL,
    username   TEXT COLLATE "C",
    expires_at BIGINT NOT NULL
);

CREATE TABLE group_members (
    username      TEXT COLLATE "C" NOT NULL REFERENCES users,
    group_name    TEXT COLLATE "C" NOT NULL,
    from_provider BIGINT NOT NULL,
    PRIMARY KEY (username, group_name, from_provider)
);
CREATE INDEX group_members_by_group ON group_members (group_name);

CREATE TABLE group_roles (
    namespace  TEXT COLLATE "C" NOT NULL REFERENCES namespaces,
    group_name TEXT COLLATE "C" NOT NULL,
    role       TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (namespace, group_name)
);
CREATE INDEX group_roles_by_group ON group_roles (group_name);

CREATE TABLE roles (
    namespace TEXT COLLATE "C" NOT NULL REFERENCES namespaces,
    username  TEXT COLLATE "C" NOT NULL REFERENCES users,
    role      TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (namespace, username)
);
CREATE INDEX roles_by_user ON roles (username);
INSERT INTO roles SELECT namespace, username, role FROM members;

CREATE TABLE trusted_publishers (
    id        TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    namespace TEXT COLLATE "C" NOT NULL REFERENCES namespaces,
    rule      TEXT COLLATE "C" NOT NULL
);
CREATE INDEX trusted_publishers_by_namespace ON trusted_publishers (namespace);

CREATE TABLE builds (
    repository TEXT COLLATE "C" NOT NULL,
    digest     TEXT COLLATE "C" NOT NULL,
    build      TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, digest),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);
