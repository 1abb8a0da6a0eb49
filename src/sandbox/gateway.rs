//! A command's only way out of its private network: Unix sockets that lead to the named endpoints.
//!
//! Inside, [`bridge`](super::bridge) listens at the address after which each socket is named. An
//! endpoint on the user's loopback has a socket of its own. All others are reached through one that
//! is an HTTP proxy with an allow-list.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper_util::client::proxy::matcher::Matcher;
use tempfile::TempDir;
use tracing::warn;
use url::Url;

use super::bridge::splice;
use super::{Command, Reach};
use crate::engine::error::usage;
use crate::engine::text::printable;

const SOCKETS: &str = "/opt/foresight/endpoints";
const BRIDGE: &str = "/opt/foresight/bridge";
const LIBRARIES: &str = "/opt/foresight/bridge-libraries";
const PROXY: &str = "127.0.0.1:30128";
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 512;
const MAX_WARNINGS: usize = 20;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    host: String,
    port: u16,
}

impl Endpoint {
    /// A URL, or `HOST[:PORT]` with 443 as the default.
    pub fn parse(flag: &str, text: &str) -> Result<Self> {
        let bad = |why: &str, hint: &str| usage(format!("{flag} {text}: {why}"), hint);
        let endpoint = Self::of(text).ok_or_else(|| {
            bad("not a URL or a host", "for example https://api.openai.com or 127.0.0.1:8000")
        })?;
        if endpoint.port < 1024 && !endpoint.loopback_addresses().is_empty() {
            return Err(bad(
                "the sandbox cannot listen on this port",
                "serve it on a port above 1023",
            ));
        }
        Ok(endpoint)
    }

    fn of(text: &str) -> Option<Self> {
        let scheme = if text.contains("://") { "" } else { "https://" };
        let url = Url::parse(&format!("{scheme}{text}")).ok()?;
        let host = url.host_str().filter(|host| !host.contains('*'))?.trim_matches(['[', ']']);
        Some(Self { host: host.to_owned(), port: url.port_or_known_default()? })
    }

    fn loopback_addresses(&self) -> Vec<SocketAddr> {
        let addresses: Vec<IpAddr> = match &*self.host {
            "localhost" => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            host => host.parse().into_iter().filter(IpAddr::is_loopback).collect(),
        };
        addresses.into_iter().map(|address| (address, self.port).into()).collect()
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let mut result = Err(io::ErrorKind::NotFound.into());
        for address in (&*self.host, self.port).to_socket_addrs()? {
            result = result.or_else(|_| TcpStream::connect_timeout(&address, PATIENCE));
        }
        result
    }
}

/// Serves the sockets until the process ends.
pub struct Gateway {
    sockets: TempDir,
}

static OPEN: Mutex<BTreeMap<Reach, Arc<Gateway>>> = Mutex::new(BTreeMap::new());

/// Removes every gateway's sockets, which nothing else would.
pub fn close_all() {
    OPEN.lock().expect("no holder panics").clear();
}

impl Gateway {
    pub fn to(reach: &Reach) -> Result<Arc<Self>> {
        let mut open = OPEN.lock().expect("no holder panics");
        if !open.contains_key(reach) {
            open.insert(reach.clone(), Self::open(reach)?.into());
        }
        Ok(Arc::clone(&open[reach]))
    }

    fn open(reach: &Reach) -> Result<Self> {
        // The path of a socket must be short, and the cache's need not be.
        let sockets = tempfile::tempdir_in("/tmp")?;
        let listen = |address: &str| {
            UnixListener::bind(sockets.path().join(address))
                .with_context(|| format!("listening for {address}"))
        };
        let mut served = BTreeSet::new();
        for endpoint in &reach.endpoints {
            for address in
                endpoint.loopback_addresses().into_iter().filter(|address| served.insert(*address))
            {
                let endpoint = endpoint.clone();
                serve(listen(&address.to_string())?, move |client| {
                    splice(endpoint.connect()?, client)
                });
            }
        }
        let proxy = Proxy { reach: reach.clone(), refused: Mutex::default() };
        serve(listen(PROXY)?, move |client| proxy.answer(client));
        Ok(Self { sockets })
    }

    /// Starts `command` behind the bridge.
    pub fn connect(&self, command: &mut Command, has_our_libraries: bool) -> Result<()> {
        command.read_only(self.sockets.path(), SOCKETS);
        command.read_only(std::env::current_exe()?, BRIDGE);
        command.args.splice(0..0, [BRIDGE, "bridge", SOCKETS, "--"].map(String::from));
        if !has_our_libraries {
            bring_libraries(command)?;
        }
        command.env.retain(|name, _| !name.eq_ignore_ascii_case("ALL_PROXY"));
        let proxy = format!("http://{PROXY}");
        for (name, value) in [
            ("HTTP_PROXY", &*proxy),
            ("HTTPS_PROXY", &proxy),
            ("NO_PROXY", "localhost,127.0.0.1,::1"),
        ] {
            command.set(name, value);
            command.set(&name.to_lowercase(), value);
        }
        command.set("NODE_USE_ENV_PROXY", "1");
        Ok(())
    }
}

/// Runs the bridge with this process's loader and libraries, since an image may have older ones or none.
fn bring_libraries(command: &mut Command) -> Result<()> {
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    let mapped = maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    for library in mapped.filter(|path| path.exists()).collect::<BTreeSet<_>>() {
        let file = library.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let Some((stem, version)) = file.split_once(".so.") else { continue };
        // A library is asked for by its major version alone.
        let name = format!("{stem}.so.{}", version.split('.').next().unwrap_or_default());
        let inside = Path::new(LIBRARIES).join(name);
        command.read_only(&library, &inside);
        if stem.starts_with("ld-") {
            let loader = [&inside.to_string_lossy(), "--library-path", LIBRARIES].map(String::from);
            command.args.splice(0..0, loader);
        }
    }
    Ok(())
}

fn serve(
    listener: UnixListener,
    answer: impl Fn(UnixStream) -> io::Result<()> + Send + Sync + 'static,
) {
    let answer = Arc::new(answer);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            if Arc::strong_count(&answer) <= MAX_CONNECTIONS {
                let answer = Arc::clone(&answer);
                // A connection that fails is closed, which is all that the client needs to know.
                thread::Builder::new().spawn(move || answer(client)).ok();
            }
        }
    });
}

struct Proxy {
    reach: Reach,
    /// What the user has been told of.
    refused: Mutex<BTreeSet<Endpoint>>,
}

impl Proxy {
    fn answer(&self, mut client: UnixStream) -> io::Result<()> {
        let head = read_head(&mut client)?;
        let (request, headers) = head.split_once("\r\n").unwrap_or_default();
        let [method, target, version] = request.split(' ').collect::<Vec<_>>()[..] else {
            return reply(client, "400 Bad Request");
        };
        let Some(endpoint) = Endpoint::of(target) else { return reply(client, "400 Bad Request") };
        if !self.reach.endpoints.contains(&endpoint) {
            self.warn(endpoint);
            return reply(client, "403 Forbidden");
        }
        let upstream = Upstream::of(method, &endpoint);
        let next = upstream.as_ref().map_or(&endpoint, |upstream| &upstream.proxy);
        let Ok(mut server) = next.connect() else { return reply(client, "502 Bad Gateway") };
        // One request for each connection, since the next could be meant for another host.
        let is_hop = |line: &&str| {
            ["connection:", "proxy-"].iter().any(|name| line.to_lowercase().starts_with(name))
        };
        let headers: String =
            headers.split_inclusive("\r\n").filter(|line| !is_hop(line)).collect();
        let closing = if method == "CONNECT" { "" } else { "Connection: close\r\n" };
        match (upstream, Url::parse(target)) {
            (Some(Upstream { authorization, .. }), _) => {
                let head = format!("{request}\r\n{closing}{authorization}{headers}");
                server.write_all(head.as_bytes())?;
            }
            _ if method == "CONNECT" => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
            (None, Ok(url)) => {
                let path = &url[url::Position::BeforePath..url::Position::AfterQuery];
                server.write_all(
                    format!("{method} {path} {version}\r\n{closing}{headers}").as_bytes(),
                )?;
            }
            (None, Err(_)) => return reply(client, "400 Bad Request"),
        }
        splice(server, client)
    }

    fn warn(&self, endpoint: Endpoint) {
        let name = printable(&format!("{}:{}", endpoint.host, endpoint.port));
        if self
            .refused
            .lock()
            .is_ok_and(|mut told| told.len() < MAX_WARNINGS && told.insert(endpoint))
        {
            warn!("{} asked for {name}, which no {} names", self.reach.who, self.reach.flag);
        }
    }
}

/// The user's own HTTP proxy.
struct Upstream {
    proxy: Endpoint,
    /// A header line, or nothing.
    authorization: String,
}

impl Upstream {
    fn of(method: &str, endpoint: &Endpoint) -> Option<Self> {
        static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
        let scheme = if method == "CONNECT" { "https" } else { "http" };
        let uri = format!("{scheme}://{}:{}", endpoint.host, endpoint.port).parse().ok()?;
        let chosen =
            PROXIES.intercept(&uri).filter(|_| endpoint.loopback_addresses().is_empty())?;
        let login = chosen.basic_auth().and_then(|login| login.to_str().ok());
        Some(Self {
            proxy: Endpoint::of(&chosen.uri().to_string())?,
            authorization: login
                .map(|login| format!("Proxy-Authorization: {login}\r\n"))
                .unwrap_or_default(),
        })
    }
}

/// Reads no further than the blank line, so that what follows goes to the server.
fn read_head(client: &mut UnixStream) -> io::Result<String> {
    let (mut head, mut byte) = (Vec::new(), [0]);
    client.set_read_timeout(Some(PATIENCE))?;
    while !head.ends_with(b"\r\n\r\n") {
        client.read_exact(&mut byte)?;
        head.push(byte[0]);
        if head.len() > MAX_HEAD_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
    }
    client.set_read_timeout(None)?;
    Ok(String::from_utf8_lossy(&head).into_owned())
}

fn reply(mut client: UnixStream, status: &str) -> io::Result<()> {
    client.write_all(
        format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").as_bytes(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_one_host_and_one_port() {
        let parts = |text| {
            Endpoint::parse("--endpoint", text).ok().map(|e| format!("{} {}", e.host, e.port))
        };
        assert_eq!(parts("https://Models.example/v1").unwrap(), "models.example 443");
        assert_eq!(parts("models.example").unwrap(), "models.example 443");
        assert_eq!(parts("http://models.example:443@other.example").unwrap(), "other.example 80");
        assert_eq!(parts("[::1]:8000").unwrap(), "::1 8000");
        assert_eq!(["*.example", "", "localhost:80", "a b"].map(parts), [None, None, None, None]);
    }
}
