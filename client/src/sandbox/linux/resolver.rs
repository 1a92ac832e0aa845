//! Answers the DNS queries of a client that ignores the proxy variables. No query leaves the machine.
//!
//! Each allowed name gets a made-up address. When the connector connects to it, the supervisor
//! knows which name is meant, and the proxy resolves that name as it would for any other client.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::StreamExt;
use mcpdepot_manifests::connector::{Host, HostPattern, LOCALHOST};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UnixDatagram};
use tokio_util::codec::LengthDelimitedCodec;

use crate::sandbox::proxy::{Failure, Refusal, Rules};

/// The first made-up address. The range is reserved for benchmarks, so no real host is in it.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 1, 0);
/// The number of different names that one start of a connector can look up.
const MAX_NAMES: usize = 10_000;
const MAX_QUERY_SIZE: usize = 1232;
const TIME_TO_LIVE: u32 = 3600;

/// The variables that adapt glibc's resolver. It cannot use our stand-in for a UDP socket, so it is
/// told to use TCP. It is also told not to add the search domains, which the proxy's own lookup does.
pub(super) const VARIABLES: [(&str, &str); 2] = [("RES_OPTIONS", "use-vc"), ("LOCALDOMAIN", ".")];

pub(super) struct Resolver {
    rules: Arc<Rules>,
    /// The names that have been looked up, in the order of their addresses.
    names: Mutex<Vec<Host>>,
}

impl Resolver {
    pub(super) fn new(rules: Arc<Rules>) -> Self {
        Self { rules, names: Mutex::default() }
    }

    /// Returns the names that the connector may have looked up to get `address`.
    pub(super) fn names_of(&self, address: IpAddr) -> Vec<Host> {
        if let IpAddr::V4(address) = address
            && let Some(index) = address.to_bits().checked_sub(FIRST_ADDRESS.to_bits())
            && let Some(name) =
                self.names.lock().unwrap_or_else(PoisonError::into_inner).get(index as usize)
        {
            return vec![name.clone()];
        }
        let listed = words_after("/etc/hosts", |first| first.parse() == Ok(address));
        let localhost = LOCALHOST.contains(&address).then(Host::localhost);
        localhost.into_iter().chain(listed.iter().flat_map(|name| name.parse())).collect()
    }

    pub(super) async fn serve_stream(self: Arc<Self>, mut client: TcpStream) {
        let (queries, mut answers) = client.split();
        let mut queries =
            LengthDelimitedCodec::builder().length_field_type::<u16>().new_read(queries);
        while let Some(Ok(query)) = queries.next().await
            && let Some(answer) = self.answer(&query)
            && let Ok(length) = u16::try_from(answer.len())
            && answers.write_all(&[&length.to_be_bytes(), &answer[..]].concat()).await.is_ok()
        {
        }
    }

    pub(super) async fn serve_datagrams(self: Arc<Self>, client: UnixDatagram) {
        let mut query = [0; MAX_QUERY_SIZE];
        while let Ok(length) = client.recv(&mut query).await
            && let Some(answer) = self.answer(&query[..length])
            && client.send(&answer).await.is_ok()
        {}
    }

    fn answer(&self, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let (question, mut reply) = (query.questions.first()?, Packet::new_reply(query.id()));
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());
        let wants = |kind| question.qtype == QTYPE::TYPE(kind);
        match question.qname.to_string().parse() {
            Ok(name) if wants(TYPE::A) || wants(TYPE::AAAA) => match self.address_of(name) {
                Ok(address) => reply.answers.extend(wants(TYPE::A).then(|| {
                    let (name, address) = (question.qname.clone(), RData::A(address.into()));
                    ResourceRecord::new(name, CLASS::IN, TIME_TO_LIVE, address)
                })),
                Err(code) => *reply.rcode_mut() = code,
            },
            _ => *reply.rcode_mut() = RCODE::Refused,
        }
        reply.build_bytes_vec().ok()
    }

    fn address_of(&self, host: Host) -> Result<Ipv4Addr, RCODE> {
        if !self.rules.policy.hosts.has_host(&host) {
            if !self.is_listed_with_search_domain(&host) {
                let host = HostPattern { host, is_wildcard: false, port: None };
                (self.rules.report)(&Failure::Refused(host, Refusal::NotListed));
            }
            return Err(RCODE::NameError);
        }
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        let index = names.iter().position(|known| *known == host).unwrap_or(names.len());
        if index == MAX_NAMES {
            return Err(RCODE::ServerFailure);
        } else if index == names.len() {
            names.push(host);
        }
        Ok(Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + index as u32))
    }

    /// Whether `host` is only an allowed name with a search domain added. Go's resolver may try
    /// such names first.
    fn is_listed_with_search_domain(&self, host: &Host) -> bool {
        let name = host.to_string();
        let domains = words_after("/etc/resolv.conf", |first| first == "search");
        let short = domains.iter().filter_map(|domain| name.strip_suffix(&format!(".{domain}")));
        short.flat_map(str::parse).any(|host| self.rules.policy.hosts.has_host(&host))
    }
}

/// Whether `address` is where this machine's programs send their DNS queries.
pub(super) fn is_name_server(address: SocketAddr) -> bool {
    let is_listed = || {
        let servers = words_after("/etc/resolv.conf", |first| first == "nameserver");
        // An IPv6 address can have a zone after it, as in `fe80::1%eth0`.
        servers
            .iter()
            .any(|server| server.split('%').next().map(str::parse) == Some(Ok(address.ip())))
    };
    address.port() == 53 && (address.ip().is_loopback() || is_listed())
}

/// Reads a file such as `/etc/hosts`, and returns the other words of each line whose first word
/// `is_wanted`.
fn words_after(file: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let (bytes, mut found) = (std::fs::read(file).unwrap_or_default(), Vec::new());
    for line in String::from_utf8_lossy(&bytes).lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        if words.next().is_some_and(&is_wanted) {
            found.extend(words.map(str::to_owned));
        }
    }
    found
}
