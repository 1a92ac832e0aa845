//! A minimal HTTP client on one keep-alive connection. On a two-core machine, an HTTP library would
//! use as much CPU as the server does.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use crate::support::{Image, digest};

pub struct Wire {
    stream: BufReader<TcpStream>,
    headers: String,
}

impl Wire {
    pub fn to(host: &str, token: Option<&str>) -> Self {
        let stream = TcpStream::connect(host).unwrap();
        stream.set_nodelay(true).unwrap();
        let login = token.map(|token| format!("authorization: Bearer {token}\r\n"));
        Self {
            stream: BufReader::new(stream),
            headers: format!("host: {host}\r\n{}", login.unwrap_or_default()),
        }
    }

    /// Sends a request, asserts that it succeeded, and returns the path in the `Location` header.
    pub fn send(&mut self, method: &str, path: &str, body: &[u8]) -> String {
        let kind = match path.contains("/manifests/") {
            true => "application/vnd.oci.image.manifest.v1+json",
            false => "application/octet-stream",
        };
        let (headers, length) = (&self.headers, body.len());
        let head = format!(
            "{method} {path} HTTP/1.1\r\n{headers}content-type: {kind}\r\ncontent-length: {length}\r\n\r\n"
        );
        let (first, rest) = body.split_at(length.min(64 << 10));
        for bytes in [&[head.as_bytes(), first].concat(), rest] {
            self.stream.get_mut().write_all(bytes).unwrap();
        }

        let lines = self.stream.by_ref().lines().map(Result::unwrap);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        assert!(head[0].starts_with("HTTP/1.1 2"), "{method} {path}: {head:?}");
        let header = |name: &str| {
            let mut pairs = head.iter().filter_map(|line| line.split_once(": "));
            pairs.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
        };
        let length = header("content-length").unwrap().parse().unwrap();
        std::io::copy(&mut self.stream.by_ref().take(length), &mut std::io::sink()).unwrap();
        header("location")
            .and_then(|url| url.find("/v2/").map(|at| url[at..].to_owned()))
            .unwrap_or_default()
    }

    /// Uploads a blob in two requests, as most clients do.
    pub fn upload(&mut self, repository: &str, digest: &str, blob: &[u8]) {
        let upload = self.send("POST", &format!("/v2/{repository}/blobs/uploads/"), b"");
        let joint = if upload.contains('?') { '&' } else { '?' };
        self.send("PUT", &format!("{upload}{joint}digest={digest}"), blob);
    }

    pub fn tag(&mut self, repository: &str, tag: &str, image: &Image) {
        self.send("PUT", &format!("/v2/{repository}/manifests/{tag}"), image.bytes().as_bytes());
    }

    pub fn push(&mut self, repository: &str, tag: &str, image: &Image) {
        image.blobs.iter().for_each(|blob| self.upload(repository, &digest(blob), blob));
        self.tag(repository, tag, image);
    }
}
