//! Sends raw HTTP requests to a registry, and builds artifacts without using the client.

use std::sync::LazyLock;

use reqwest::blocking::{Body, Client};
use reqwest::header::HeaderMap;

use super::{Value, json, tar};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

static HTTP: LazyLock<Client> = LazyLock::new(|| {
    Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(0)
        .timeout(std::time::Duration::from_mins(2))
        .build()
        .unwrap()
});

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    mcpdepot_manifests::Digest::of(bytes.as_ref()).to_string()
}

pub fn descriptor(media_type: &str, bytes: impl AsRef<[u8]>) -> Value {
    json!({ "mediaType": media_type, "digest": digest(&bytes), "size": bytes.as_ref().len() })
}

/// A manifest and its blobs.
#[derive(Clone)]
pub struct Image {
    pub manifest: Value,
    pub blobs: Vec<Vec<u8>>,
}

impl Image {
    pub fn new((config_type, config): (&str, &str), (layer_type, layer): (&str, Vec<u8>)) -> Self {
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": descriptor(config_type, config),
            "layers": [descriptor(layer_type, &layer)],
        });
        Self { manifest, blobs: vec![config.into(), layer] }
    }

    /// An artifact that is not a connector.
    pub fn plain(content: impl Into<Vec<u8>>) -> Self {
        Self::new(("application/vnd.oci.empty.v1+json", "{}"), ("text/plain", content.into()))
    }

    pub fn with_code(layer: Vec<u8>) -> Self {
        let config = ("application/vnd.mcpdepot.config.v1+json", "{}");
        Self::new(config, ("application/vnd.mcpdepot.code.v1.mcp", layer))
    }

    pub fn connector(marker: &str) -> Self {
        Self::with_code(tar().file("server.py", marker).gz())
    }

    /// A connector with this config, and with a file that holds `marker`.
    pub fn with_config(config: &Value, marker: &str) -> Self {
        let code = tar().file("server.py", marker).gz();
        Self::new(
            ("application/vnd.mcpdepot.config.v1+json", &config.to_string()),
            ("application/vnd.mcpdepot.code.v1.mcp", code),
        )
    }

    /// A connector with this description, and with tools that have these names and descriptions.
    pub fn with_tools(description: &str, tools: &[(&str, &str)]) -> Self {
        let tools = tools.iter().map(|(name, text)| json!({ "name": name, "description": text }));
        let config = json!({ "description": description, "tools": Vec::from_iter(tools) });
        Self::with_config(&config, "")
    }

    pub fn index(children: &[Value]) -> Self {
        let media_type = "application/vnd.oci.image.index.v1+json";
        Self {
            manifest: json!({ "schemaVersion": 2, "mediaType": media_type, "manifests": children }),
            blobs: vec![],
        }
    }

    pub fn set(mut self, key: &str, value: Value) -> Self {
        self.manifest[key] = value;
        self
    }

    pub fn bytes(&self) -> String {
        self.manifest.to_string()
    }

    pub fn digest(&self) -> String {
        digest(self.bytes())
    }

    pub fn descriptor(&self) -> Value {
        descriptor(self.manifest["mediaType"].as_str().unwrap_or(MANIFEST), self.bytes())
    }

    pub fn layer(&self) -> String {
        digest(&self.blobs[1])
    }
}

#[derive(Clone)]
pub struct Api {
    url: String,
    headers: Vec<(String, String)>,
}

impl Api {
    pub fn new(url: &str, token: Option<&str>) -> Self {
        let headers = token.map(|token| ("authorization".to_owned(), format!("Bearer {token}")));
        Self { url: url.to_owned(), headers: headers.into_iter().collect() }
    }

    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.push((name.into(), value.into()));
        api
    }

    /// Sends a request. `path` may also be a full URL, such as the value of a `Location` header.
    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        body: impl Into<Body>,
    ) -> reqwest::Result<Answer> {
        let url =
            if path.starts_with('/') { format!("{}{path}", self.url) } else { path.to_owned() };
        let request = HTTP.request(method.parse().unwrap(), url).body(body);
        let response = self
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value))
            .send()?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Answer { status, headers, body: response.bytes()?.into() })
    }

    pub fn send(&self, method: &str, path: &str, body: impl Into<Body>) -> Answer {
        self.try_send(method, path, body).unwrap()
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, "")
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, "")
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, body.to_string())
    }

    pub fn put(&self, path: &str, body: Value) -> Answer {
        self.send("PUT", path, body.to_string())
    }

    /// Sends a form.
    pub fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.send("POST", path, form)
    }

    /// Returns a browser that has signed in to the web pages with `token`.
    pub fn signed_in(&self, token: &str) -> Self {
        let cookie = self.submit("/login", &[("token", token)]).is(303).header("set-cookie");
        self.header("cookie", cookie.split(';').next().unwrap())
    }

    pub fn manifest(&self, repository: &str, name: &str) -> Answer {
        self.get(&format!("/v2/{repository}/manifests/{name}"))
    }

    pub fn blob(&self, repository: &str, digest: &str) -> Answer {
        self.get(&format!("/v2/{repository}/blobs/{digest}"))
    }

    /// Opens an upload, and returns its URL.
    #[track_caller]
    pub fn start_upload(&self, repository: &str) -> String {
        self.send("POST", &format!("/v2/{repository}/blobs/uploads/"), "")
            .is(202)
            .header("location")
    }

    pub fn put_blob(&self, repository: &str, bytes: impl AsRef<[u8]>) -> Answer {
        let path = format!("/v2/{repository}/blobs/uploads/?digest={}", digest(&bytes));
        self.send("POST", &path, bytes.as_ref().to_vec())
    }

    pub fn put_manifest(&self, repository: &str, name: &str, image: &Image) -> Answer {
        self.send("PUT", &format!("/v2/{repository}/manifests/{name}"), image.bytes())
    }

    /// Pushes the blobs, asserting success, and then the manifest. If `tag` is empty, the manifest
    /// is pushed by digest.
    #[track_caller]
    pub fn push(&self, repository: &str, tag: &str, image: &Image) -> Answer {
        for blob in &image.blobs {
            self.put_blob(repository, blob).is(201);
        }
        self.put_manifest(
            repository,
            &if tag.is_empty() { image.digest() } else { tag.into() },
            image,
        )
    }

    /// Asserts that the registry serves a manifest and all its blobs byte for byte.
    #[track_caller]
    pub fn has_intact(&self, repository: &str, name: &str, image: &Image) {
        assert_eq!(self.manifest(repository, name).is(200).body, image.bytes().as_bytes());
        for blob in &image.blobs {
            assert!(self.blob(repository, &digest(blob)).is(200).body == *blob);
        }
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(
            self.status,
            status,
            "{}",
            String::from_utf8_lossy(&self.body[..self.body.len().min(500)])
        );
        self
    }

    /// Asserts that the response is an error in the OCI specification's format, and returns its
    /// message.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> String {
        let error = self.is(status).json()["errors"][0].take();
        assert_eq!(error["code"], code, "{error}");
        error["message"].as_str().unwrap().to_owned()
    }

    /// Returns the header's value, or an empty string if the header is absent.
    pub fn header(&self, name: &str) -> String {
        self.headers
            .get(name)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into())
            .unwrap_or_default()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Asserts that the body has `needle` in it.
    #[track_caller]
    pub fn shows(self, needle: &str) -> Self {
        let body = String::from_utf8_lossy(&self.body);
        assert!(body.contains(needle), "{needle:?} is not in:\n{body}");
        self
    }

    #[track_caller]
    pub fn lacks(self, needle: &str) -> Self {
        let body = String::from_utf8_lossy(&self.body);
        assert!(!body.contains(needle), "{needle:?} is in:\n{body}");
        self
    }

    pub fn text(&self, key: &str) -> String {
        self.json()[key].as_str().unwrap().to_owned()
    }
}
