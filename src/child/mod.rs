//! `snapgate child`: the process that the jar starts, to move the bytes of JRaft's own installs.
//!
//! One serves a whole JVM, in both roles. For a leader it pins the snapshot that JRaft is offering,
//! and serves it to whoever has the hint. For a follower it copies such a pin into staging, which
//! the jar then publishes through JRaft. It keeps nothing that matters: the jar may kill it at any
//! time, and it ends as soon as its stdin does.

mod copier;
mod hint;
mod parent;
mod protocol;

use std::{
    collections::HashMap,
    io::{self, BufRead},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    thread,
    time::Duration,
};

use anyhow::Context as _;
use parking_lot::Mutex;
pub use protocol::VERSION;

use self::{
    copier::Copier,
    hint::Hint,
    parent::Parent,
    protocol::{CopyRequest, PinRequest, Reply, Request},
};
use crate::{
    fetch::{Context, Traffic},
    reader::Reader,
    server::PinServer,
    throttle::{Rate, Share, Throttle},
};

/// Redis Cluster's offset. Seata and Nacos have ports of their own at 1,000 and 2,000 from Raft's.
const PORT_OFFSET: u16 = 10_000;

/// The jar kills a child that has said nothing for four seconds.
const HEARTBEAT: Duration = Duration::from_millis(250);

/// A request that has not been answered yet.
#[derive(Clone)]
struct Running {
    /// Its `cancel` interrupts this.
    context: Context,
    traffic: Arc<Traffic>,
}

struct Child {
    parent: Arc<Parent>,
    server: PinServer,
    copier: Copier,
    /// For every copy in either direction that no node's own throttle paces.
    throttle: Throttle,
    port: Option<u16>,
    /// By the id of the request, for its `cancel`: the work under way, and the pins that were made.
    running: Mutex<HashMap<u64, Running>>,
    pins: Mutex<HashMap<u64, Weak<Reader>>>,
}

/// Answers requests until stdin ends. It must be called within a Tokio runtime's context.
pub fn run(port: Option<u16>, rate: Rate) -> anyhow::Result<()> {
    let (parent, throttle) = (Parent::start(), Throttle::new(rate));
    let child = Arc::new(Child {
        server: PinServer::new(throttle.clone())?,
        copier: Copier::new()?,
        running: Mutex::default(),
        pins: Mutex::default(),
        parent,
        throttle,
        port,
    });
    // On the runtime that serves, so that it stops if that does.
    tokio::spawn(child.clone().beat());
    for line in io::stdin().lock().lines() {
        let line = line?;
        match Request::parse(&line) {
            Ok(Request::Pin(request)) => {
                child.answer(request.id, move |child, _| child.pin(&request))
            }
            Ok(Request::Copy(request)) => {
                child.answer(request.id, move |child, it| child.copy(&request, it))
            }
            Ok(Request::Grant(grant)) => child.parent.take_grant(&grant),
            Ok(Request::Cancel(cancel)) => child.cancel(cancel.id),
            // One group's odd address must not end the others' installs.
            Err(why) => {
                let id = Request::id_of(&line).context("the line is not one of the jar's")?;
                child.parent.reply(id, &Reply::failed(why));
            }
        }
    }
    Ok(())
}

impl Child {
    async fn beat(self: Arc<Self>) {
        loop {
            self.parent.reply(0, &Reply::Alive);
            for (&id, running) in self.running.lock().iter() {
                let downloaded = running.traffic.downloaded.load(Relaxed);
                self.parent.reply(id, &Reply::Progress { downloaded });
            }
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    /// Does `work` on a thread of its own. Without a reply, the jar would wait for as long as this
    /// process lives.
    fn answer(
        self: &Arc<Self>,
        id: u64,
        work: impl FnOnce(&Self, &Running) -> Reply + Send + 'static,
    ) {
        let running = Running {
            context: self.copier.context.separate(),
            traffic: Arc::default(),
        };
        self.running.lock().insert(id, running.clone());
        let child = self.clone();
        let spawned = thread::Builder::new().spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&child, &running)));
            child.finish(
                id,
                &outcome.unwrap_or_else(|_| Reply::failed("snapgate has panicked")),
            );
        });
        if let Err(cause) = spawned {
            self.finish(
                id,
                &Reply::failed(format_args!("cannot start a thread: {cause}")),
            );
        }
    }

    fn finish(&self, id: u64, reply: &Reply) {
        self.running.lock().remove(&id);
        self.parent.reply(id, reply);
    }

    fn cancel(&self, id: u64) {
        if let Some(running) = self.running.lock().get(&id) {
            running.context.interrupt();
        }
        if let Some(reader) = self.pins.lock().remove(&id).and_then(|it| it.upgrade()) {
            reader.release();
        }
    }

    fn pin(&self, request: &PinRequest) -> Reply {
        match self.hint_for(request) {
            Ok(hint) => Reply::Pinned {
                hint: hint.encode(),
            },
            Err(error) => Reply::failed(format_args!("{error:#}")),
        }
    }

    /// A pin that is cancelled while it is made is left to its lease.
    fn hint_for(&self, request: &PinRequest) -> anyhow::Result<Hint> {
        let wanted = self.port.or(request.raft_port.checked_add(PORT_OFFSET));
        let port = self
            .server
            .listen((request.host, wanted.unwrap_or(0)).into())?;
        let share = self.share(request.throttle);
        let reader = self.server.pin(&request.snapshot, share)?;
        let mut pins = self.pins.lock();
        pins.retain(|_, reader| reader.strong_count() > 0);
        pins.insert(request.id, Arc::downgrade(&reader));
        Ok(Hint {
            port,
            reader: reader.id.to_string(),
            certificate: self.server.fingerprint.to_string(),
        })
    }

    fn copy(&self, request: &CopyRequest, running: &Running) -> Reply {
        let share = self.share(request.throttle);
        self.copier
            .copy(request, &running.context, &running.traffic, share)
    }

    fn share(&self, nodes_throttle: Option<u64>) -> Share {
        match nodes_throttle {
            Some(number) => self
                .throttle
                .share_granted_by(self.parent.grants_of(number)),
            None => self.throttle.share(),
        }
    }
}
