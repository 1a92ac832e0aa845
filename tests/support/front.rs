//! A loopback registry whose responses a test can override, to inject a fault.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::{Image, Server, digest};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    body: Vec<u8>,
}

impl Request {
    /// Returns the body as JSON, or null if it is not valid JSON.
    pub fn json(&self) -> super::Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Returns a parameter from the query or from a form, or an empty string.
    pub fn parameter(&self, name: &str) -> String {
        self.parameters(name).into_iter().next().unwrap_or_default()
    }

    pub fn parameters(&self, name: &str) -> Vec<String> {
        let query = self.path.split_once('?').unwrap_or_default().1;
        let both = format!("http://host/?{query}&{}", String::from_utf8_lossy(&self.body));
        let url = reqwest::Url::parse(&both).unwrap();
        url.query_pairs().filter(|(key, _)| key == name).map(|(_, value)| value.into()).collect()
    }

    pub fn is_for_blob(&self, digest: &str) -> bool {
        self.method == "GET" && self.path.ends_with(&format!("/blobs/{digest}"))
    }
}

#[derive(Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Send only this much of the body, and close the connection.
    pub cut_at: Option<usize>,
    /// After `cut_at` bytes, keep the connection open and send nothing more.
    pub stall: bool,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    pub fn with(mut self, header: &str, value: &str) -> Self {
        self.headers.push((header.into(), value.into()));
        self
    }
}

type Answerer = Box<dyn Fn(&Request) -> Reply + Send + Sync>;
type Fault = Box<dyn FnMut(&Request, &mut Reply) + Send>;

pub struct Front {
    pub host: String,
    shared: Arc<Shared>,
}

struct Shared {
    answer: Answerer,
    fault: Mutex<Fault>,
    requests: Mutex<Vec<Request>>,
}

impl Front {
    /// Starts a proxy that forwards every request to `server`.
    pub fn of(server: &Server) -> Self {
        Self::new(Self::forwarding(server))
    }

    pub fn forwarding(server: &Server) -> Answerer {
        let upstream = server.anonymous();
        Box::new(move |request| {
            let api = request
                .headers
                .iter()
                .fold(upstream.clone(), |api, (name, value)| api.header(name, value));
            let answer = api.send(&request.method, &request.path, request.body.clone());
            let names = answer.headers.keys().filter(|name| {
                !["content-length", "transfer-encoding", "connection"].contains(&name.as_str())
            });
            let headers =
                names.map(|name| (name.to_string(), answer.header(name.as_str()))).collect();
            Reply { headers, ..Reply::new(answer.status, answer.body) }
        })
    }

    /// A registry that checks nothing, and serves `image` under every name.
    pub fn serving(image: &Image) -> Self {
        let image = image.clone();
        Self::new(Box::new(move |request| {
            match image.blobs.iter().find(|blob| request.is_for_blob(&digest(blob))) {
                Some(blob) => Reply::new(200, blob.clone()),
                None => Reply::new(200, image.bytes()),
            }
        }))
    }

    pub fn new(answer: Answerer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let shared = Arc::new(Shared {
            answer,
            fault: Mutex::new(Box::new(|_, _| {})),
            requests: Mutex::default(),
        });
        let serving = Arc::clone(&shared);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = Arc::clone(&serving);
                std::thread::spawn(move || shared.serve(stream));
            }
        });
        Self { host, shared }
    }

    /// Lets `fault` change every reply from now on.
    pub fn inject(&self, fault: impl FnMut(&Request, &mut Reply) + Send + 'static) {
        *self.shared.fault.lock().unwrap() = Box::new(fault);
    }

    /// Returns the requests received since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.requests.lock().unwrap())
    }
}

impl Shared {
    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream.try_clone()?);
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
        let Some([method, path, _]) =
            head.first().and_then(|l| <[&str; 3]>::try_from(l.split(' ').collect::<Vec<_>>()).ok())
        else {
            return Ok(());
        };
        let pairs = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> =
            pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body =
            vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;

        let request = Request { method: method.into(), path: path.into(), headers, body };
        let mut reply = (self.answer)(&request);
        (self.fault.lock().unwrap())(&request, &mut reply);
        self.requests.lock().unwrap().push(request);

        let headers: String =
            reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (status, length) = (reply.status, reply.body.len());
        stream.write_all(format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n").as_bytes())?;
        stream.write_all(&reply.body[..reply.cut_at.unwrap_or(length).min(length)])?;
        if reply.stall {
            io::copy(&mut reader, &mut io::sink())?;
        }
        Ok(())
    }
}
