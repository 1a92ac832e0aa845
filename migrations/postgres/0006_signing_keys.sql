-- The table of ../sqlite/0006_signing_keys.sql, which says what it is for.
CREATE TABLE signing_keys (
    namespace TEXT COLLATE "C" NOT NULL REFERENCES namespaces,
    name      TEXT COLLATE "C" NOT NULL,
    pem       TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (namespace, name)
);
