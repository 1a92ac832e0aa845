//! Pushes that can be told apart and checked later, by their seed.

use super::{Answer, Api, Image, digest, noise, tar};

pub const WRITERS: u64 = 8;

pub fn image(seed: u64) -> Image {
    let content = noise(seed, 1 + (seed * 7919 % 30_000) as usize);
    Image::with_code(tar().entry(tar::EntryType::Regular, 0o644, "server.py", &content).gz())
}

pub fn name(seed: u64) -> (String, String) {
    (format!("acme/mcp/w{}", seed % WRITERS), format!("1.0.{seed}"))
}

/// The layer goes in two requests, and the config in one. `Err` has the answer that was not a
/// success, or none if the server is gone.
pub fn push(api: &Api, seed: u64) -> Result<(), Option<Box<Answer>>> {
    let (image, (repository, tag)) = (image(seed), name(seed));
    let send = |method, path: &str, body: Vec<u8>| match api.try_send(method, path, body) {
        Ok(answer) if matches!(answer.status, 201 | 202) => Ok(answer),
        other => Err(other.ok().map(Box::new)),
    };
    let uploads = format!("/v2/{repository}/blobs/uploads/");
    send("POST", &format!("{uploads}?digest={}", digest("{}")), "{}".into())?;
    let upload = send("POST", &uploads, Vec::new())?.header("location");
    send("PATCH", &upload, image.blobs[1].clone())?;
    send("PUT", &format!("{upload}?digest={}", image.layer()), Vec::new())?;
    send("PUT", &format!("/v2/{repository}/manifests/{tag}"), image.bytes().into()).map(drop)
}

#[track_caller]
pub fn is_intact(api: &Api, seed: u64) {
    api.has_intact(&name(seed).0, &name(seed).1, &image(seed));
}
