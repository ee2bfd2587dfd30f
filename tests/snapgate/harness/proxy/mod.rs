//! A proxy on loopback that damages chosen exchanges between a client and a gateway.
//!
//! It understands HTTP, so a fault lands on the same byte of the same answer however TCP splits
//! the stream. `Host` is passed on, which makes the URLs in a manifest lead back through the proxy.

mod exchange;
mod fault;

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use self::exchange::Reply;
pub use self::exchange::{Request, Route};
pub use self::fault::Fault;
use super::{KIB, wait_until};

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

pub struct Proxy {
    pub url: String,
    link: Arc<Link>,
}

impl Proxy {
    /// Passes everything on to `upstream` until told otherwise.
    pub fn to(upstream: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let link = Arc::new(Link {
            upstream: upstream.to_owned(),
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let shared = Arc::downgrade(&link);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(link) = shared.upgrade() else { return };
                thread::spawn(move || {
                    // Any error, injected or not, reaches the client as a closed connection.
                    let _ = link.serve(&client);
                    let _ = client.shutdown(Shutdown::Both);
                });
            }
        });
        Self { url, link }
    }

    /// Asks `rule` about every request. The earliest rule that names a fault wins.
    pub fn inject(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.link.state.lock().rules.push(Box::new(rule));
    }

    pub fn once(&self, route: Route, fault: Fault) {
        let mut fault = Some(fault);
        self.inject(move |request| fault.take_if(|_| request.route == route));
    }

    pub fn always(&self, route: Route, fault: Fault) {
        self.inject(move |request| (request.route == route).then(|| fault.clone()));
    }

    /// Drops every rule, ends any hold, and comes back from the dead.
    pub fn heal(&self) {
        self.link.update(|state| {
            state.rules.clear();
            state.dead = false;
        });
        self.release();
    }

    /// Lets the exchanges that are held now go on.
    pub fn release(&self) {
        self.link.update(|state| state.releases += 1);
    }

    /// Hangs up on everybody, now and later. The port stays taken, so no other test gets it.
    pub fn die(&self) {
        self.link.die();
    }

    /// Caps the answers of all connections together.
    pub fn limit(&self, bytes_per_second: usize) {
        self.link.state.lock().rate = Some(bytes_per_second);
    }

    /// Bytes from clients and to clients, headers included.
    pub fn traffic(&self) -> Traffic {
        self.link.state.lock().traffic
    }

    /// How many faults have really happened. One aimed past the end of a body does not.
    pub fn faults(&self) -> usize {
        self.link.state.lock().faults
    }

    #[track_caller]
    pub fn wait_for_fault(&self) {
        wait_until("the proxy injects a fault", || self.faults() > 0);
    }

    /// The requests for `route` so far, oldest first.
    pub fn bytes_hashed(&self) -> usize {
        let requests = self.requests(Route::Hashes);
        requests.iter().map(Request::bytes_asked).sum()
    }

    pub fn requests(&self, route: Route) -> Vec<Request> {
        let state = self.link.state.lock();
        let wanted = state.seen.iter().filter(|request| request.route == route);
        wanted.cloned().collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.die();
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub up: usize,
    pub down: usize,
}

struct Link {
    upstream: String,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    seen: Vec<Request>,
    clients: Vec<TcpStream>,
    traffic: Traffic,
    faults: usize,
    releases: usize,
    dead: bool,
    rate: Option<usize>,
    /// When the rate-limited link has sent all that it has accepted.
    busy_until: Option<Instant>,
}

impl Link {
    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        self.state.lock().clients.push(client.try_clone()?);
        let mut requests = BufReader::new(client);
        while !self.state.lock().dead {
            let request = Request::read(&mut requests)?;
            let fault = self.record(&request);
            let reply = self.reply(&request, fault.as_ref())?;
            match fault {
                Some(Fault::Trickle(time)) => self.trickle(client, reply, time)?,
                _ => self.relay(client, reply, fault.as_ref())?,
            }
        }
        Ok(())
    }

    fn record(&self, request: &Request) -> Option<Fault> {
        let mut state = self.state.lock();
        state.traffic.up += request.wire_size;
        state.seen.push(request.clone());
        state.rules.iter_mut().find_map(|rule| rule(request))
    }

    /// Applies the faults that act before the first byte of the answer.
    fn reply(&self, request: &Request, fault: Option<&Fault>) -> io::Result<Reply> {
        match fault {
            Some(Fault::Delay) => self.hold()?,
            Some(Fault::HangUp) => return Err(self.cut()),
            Some(Fault::Answer(canned)) => {
                self.count_fault();
                return Ok(canned.reply_to(request));
            }
            Some(Fault::Divert(other)) => {
                self.count_fault();
                return request.forward(other);
            }
            _ => {}
        }
        let mut reply = request.forward(&self.upstream)?;
        if let Some(fault) = fault
            && fault.edit(&mut reply)?
        {
            self.count_fault();
        }
        Ok(reply)
    }

    /// Sends the answer, applying the faults that act at a position in its body.
    fn relay(&self, client: &TcpStream, mut reply: Reply, fault: Option<&Fault>) -> io::Result<()> {
        self.send(client, &reply.head())?;
        let mut piece = [0; 16 * KIB];
        let mut before_fault = fault.and_then(Fault::position);
        loop {
            // A piece ends where the fault is due, so the fault always meets a piece's first byte.
            let room = before_fault.filter(|&left| left > 0).unwrap_or(usize::MAX);
            let room = room.min(piece.len());
            let count = reply.body.read(&mut piece[..room])?;
            if count > 0 && before_fault == Some(0) {
                self.strike(fault, &mut piece[0])?;
            }
            before_fault = before_fault.and_then(|left| left.checked_sub(count));
            self.send(client, &reply.frame(&piece[..count]))?;
            if count == 0 {
                return Ok(());
            }
        }
    }

    fn trickle(&self, client: &TcpStream, mut reply: Reply, time: Duration) -> io::Result<()> {
        self.count_fault();
        self.send(client, &reply.head())?;
        let body = reply.take_body()?;
        for byte in &body {
            thread::sleep(time / body.len() as u32);
            self.send(client, &reply.frame(&[*byte]))?;
        }
        self.send(client, &reply.frame(&[]))
    }

    fn strike(&self, fault: Option<&Fault>, next_byte: &mut u8) -> io::Result<()> {
        match fault {
            Some(Fault::FlipAt(_)) => {
                *next_byte ^= 1;
                self.count_fault();
                Ok(())
            }
            Some(Fault::StallAt(_)) => self.hold(),
            Some(Fault::DieAt(_)) => {
                self.die();
                Err(self.cut())
            }
            _ => Err(self.cut()),
        }
    }

    fn send(&self, mut client: &TcpStream, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.state.lock();
        state.traffic.down += bytes.len();
        if let Some(rate) = state.rate {
            let now = Instant::now();
            let start = state.busy_until.map_or(now, |busy| busy.max(now));
            let done = start + Duration::from_secs_f64(bytes.len() as f64 / rate as f64);
            state.busy_until = Some(done);
            self.changed
                .wait_while_until(&mut state, |state| !state.dead, done);
        }
        drop(state);
        client.write_all(bytes)
    }

    fn hold(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        state.faults += 1;
        let releases = state.releases;
        // A fault chosen just before `heal` must not hold on after it.
        self.changed.wait_while(&mut state, |state| {
            state.releases == releases && !state.dead && !state.rules.is_empty()
        });
        match state.dead {
            true => Err(io::ErrorKind::ConnectionAborted.into()),
            false => Ok(()),
        }
    }

    fn cut(&self) -> io::Error {
        self.count_fault();
        io::ErrorKind::ConnectionAborted.into()
    }

    fn count_fault(&self) {
        self.state.lock().faults += 1;
    }

    fn die(&self) {
        self.update(|state| {
            state.dead = true;
            for client in state.clients.drain(..) {
                // Fails only if the client has gone already.
                let _ = client.shutdown(Shutdown::Both);
            }
        });
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }
}
