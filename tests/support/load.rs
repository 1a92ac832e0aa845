//! Pushes for load tests. A seed determines each push's name and content, so that a test can check
//! the push later.

use super::{Answer, Api, Image, digest, noise, tar};

pub const WRITERS: u64 = 8;

pub fn image(seed: u64) -> Image {
    let content = noise(seed, 1 + (seed * 7919 % 30_000) as usize);
    Image::with_code(tar().entry(tar::EntryType::Regular, 0o644, "server.py", &content).gz())
}

pub fn name(seed: u64) -> (String, String) {
    (format!("acme/mcp/w{}", seed % WRITERS), format!("1.0.{seed}"))
}

/// Pushes the image for `seed`, uploading the layer in a session and the config in one request.
/// `Err` contains the unsuccessful response, or `None` if the server did not respond.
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
