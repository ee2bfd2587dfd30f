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
    sync::{Arc, Weak},
    thread,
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
    fetch::Context,
    reader::Reader,
    server::PinServer,
    throttle::{Rate, Share, Throttle},
};

/// Redis Cluster's offset. Seata and Nacos have ports of their own at 1,000 and 2,000 from Raft's.
const PORT_OFFSET: u16 = 10_000;

struct Child {
    parent: Arc<Parent>,
    server: PinServer,
    copier: Copier,
    /// For every copy in either direction that no node's own throttle paces.
    throttle: Throttle,
    port: Option<u16>,
    /// By the id of the request, for its `cancel`: the work under way, and the pins that were made.
    running: Mutex<HashMap<u64, Context>>,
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
    for line in io::stdin().lock().lines() {
        match Request::parse(&line?).context("the request is not one of the jar's")? {
            Request::Pin(request) => child.answer(request.id, |child, _| child.pin(request))?,
            Request::Copy(request) => {
                child.answer(request.id, move |child, it| child.copy(&request, it))?
            }
            Request::Grant(grant) => child.parent.take_grant(&grant),
            Request::Cancel(cancel) => child.cancel(cancel.id),
        }
    }
    Ok(())
}

impl Child {
    /// Does `work` on a thread of its own, with a context that a `cancel` interrupts.
    fn answer(
        self: &Arc<Self>,
        id: u64,
        work: impl FnOnce(&Self, &Context) -> Reply + Send + 'static,
    ) -> io::Result<()> {
        let (child, context) = (self.clone(), self.copier.context.separate());
        self.running.lock().insert(id, context.clone());
        thread::Builder::new().spawn(move || {
            // Without a reply, the jar would wait for as long as this process lives.
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&child, &context)));
            child.running.lock().remove(&id);
            let reply = outcome.unwrap_or_else(|_| Reply::failed("snapgate has panicked"));
            child.parent.reply(id, &reply);
        })?;
        Ok(())
    }

    fn cancel(&self, id: u64) {
        if let Some(context) = self.running.lock().get(&id) {
            context.interrupt();
        }
        if let Some(reader) = self.pins.lock().remove(&id).and_then(|it| it.upgrade()) {
            reader.release();
        }
    }

    /// One that is cancelled while it is made is left to its lease.
    fn pin(&self, request: PinRequest) -> Reply {
        let wanted = self.port.or(request.raft_port.checked_add(PORT_OFFSET));
        let pinned = self
            .server
            .listen((request.host, wanted.unwrap_or(0)).into())
            .and_then(|port| {
                let reader = self
                    .server
                    .pin(&request.snapshot, self.share(request.throttle))?;
                let mut pins = self.pins.lock();
                pins.retain(|_, reader| reader.strong_count() > 0);
                pins.insert(request.id, Arc::downgrade(&reader));
                Ok(Hint {
                    port,
                    reader: reader.id.to_string(),
                    certificate: self.server.fingerprint.to_string(),
                })
            });
        match pinned {
            Ok(hint) => Reply::Pinned {
                hint: hint.encode(),
            },
            Err(error) => Reply::failed(format_args!("{error:#}")),
        }
    }

    fn copy(&self, request: &CopyRequest, context: &Context) -> Reply {
        self.copier
            .copy(request, context, self.share(request.throttle))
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
