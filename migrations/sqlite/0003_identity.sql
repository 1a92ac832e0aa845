ALTER TABLE users ADD COLUMN robot_of TEXT; -- the namespace that a robot belongs to

ALTER TABLE tokens ADD COLUMN kind TEXT NOT NULL DEFAULT 'token';
ALTER TABLE tokens ADD COLUMN parent TEXT; -- the id of a token, or of a trusted publisher
ALTER TABLE tokens ADD COLUMN last_used_at BIGINT;
ALTER TABLE tokens ADD COLUMN build TEXT; -- JSON
CREATE INDEX tokens_by_parent ON tokens (parent);

ALTER TABLE namespaces ADD COLUMN require_trusted_publishing BIGINT NOT NULL DEFAULT 0;

-- The link between an account and a person at the identity provider.
CREATE TABLE identities (
    username        TEXT NOT NULL PRIMARY KEY REFERENCES users,
    issuer          TEXT NOT NULL,
    subject         TEXT NOT NULL,
    refresh_token   TEXT, -- the provider's, which is of no use without the client secret
    check_at        BIGINT, -- when to ask the provider again; NULL without a refresh token
    confirmed_until BIGINT,
    UNIQUE (issuer, subject)
);
CREATE INDEX identities_by_check ON identities (check_at);

-- A client's request to log in, until the client has collected the login.
CREATE TABLE device_logins (
    hash       TEXT NOT NULL PRIMARY KEY, -- of the device code
    user_code  TEXT NOT NULL UNIQUE,
    address    TEXT NOT NULL,
    username   TEXT, -- who confirmed it
    expires_at BIGINT NOT NULL
);

CREATE TABLE group_members (
    username      TEXT NOT NULL REFERENCES users,
    group_name    TEXT NOT NULL,
    from_provider BIGINT NOT NULL,
    PRIMARY KEY (username, group_name, from_provider)
);
CREATE INDEX group_members_by_group ON group_members (group_name);

CREATE TABLE group_roles (
    namespace  TEXT NOT NULL REFERENCES namespaces,
    group_name TEXT NOT NULL,
    role       TEXT NOT NULL,
    PRIMARY KEY (namespace, group_name)
);
CREATE INDEX group_roles_by_group ON group_roles (group_name);

-- Each user's highest role in a namespace, whether it is their own or a group's. It is derived
-- from `members`, `group_members` and `group_roles`, so that a read needs only one lookup.
CREATE TABLE roles (
    namespace TEXT NOT NULL REFERENCES namespaces,
    username  TEXT NOT NULL REFERENCES users,
    role      TEXT NOT NULL,
    PRIMARY KEY (namespace, username)
);
CREATE INDEX roles_by_user ON roles (username);
INSERT INTO roles SELECT namespace, username, role FROM members;

CREATE TABLE trusted_publishers (
    id        TEXT NOT NULL PRIMARY KEY,
    namespace TEXT NOT NULL REFERENCES namespaces,
    rule      TEXT NOT NULL -- JSON
);
CREATE INDEX trusted_publishers_by_namespace ON trusted_publishers (namespace);

-- The CI job that published a connector.
CREATE TABLE builds (
    repository TEXT NOT NULL,
    digest     TEXT NOT NULL,
    build      TEXT NOT NULL, -- JSON
    PRIMARY KEY (repository, digest),
    FOREIGN KEY (repository, digest) REFERENCES manifests ON DELETE CASCADE
);
