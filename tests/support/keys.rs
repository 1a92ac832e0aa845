//! Signs in with a key, without using the client.

use mcpdepot_manifests::api::Challenge;
use ssh_key::rand_core::OsRng;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey};

use super::{Answer, Api, Server, Value, json};

pub fn new_key() -> PrivateKey {
    PrivateKey::random(&mut OsRng, Algorithm::Ed25519).unwrap()
}

pub fn signed(server: &Server, key: &PrivateKey, registry: &str) -> Value {
    let nonce = server.anonymous().post("/api/v1/login/nonce", json!({})).text("nonce");
    let challenge =
        json!({ "registry": registry, "scope": { "actions": ["pull"] }, "nonce": nonce });
    sign(key, &challenge.to_string())
}

pub fn sign(key: &PrivateKey, challenge: &str) -> Value {
    let signature = key.sign(Challenge::PURPOSE, HashAlg::Sha512, challenge.as_bytes()).unwrap();
    json!({ "challenge": challenge, "signature": signature.to_pem(LineEnding::LF).unwrap() })
}

pub fn log_in(api: &Api, login: &Value) -> Answer {
    api.post("/api/v1/login/key", login.clone())
}
