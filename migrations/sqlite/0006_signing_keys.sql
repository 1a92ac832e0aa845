-- The public keys with which a namespace says that it signs.
CREATE TABLE signing_keys (
    namespace TEXT NOT NULL REFERENCES namespaces,
    name      TEXT NOT NULL,
    pem       TEXT NOT NULL,
    PRIMARY KEY (namespace, name)
);
