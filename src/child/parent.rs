//! Speaking to the jar. One thread writes, so that no copy and no socket ever waits for the pipe.

use std::{
    collections::HashMap,
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::protocol::{Grant, Reply};
use crate::throttle::Grants;

pub struct Parent {
    lines: mpsc::Sender<String>,
    last_want: AtomicU64,
    wants: Mutex<HashMap<u64, oneshot::Sender<u64>>>,
}

impl Parent {
    pub fn start() -> Arc<Self> {
        let (lines, queued) = mpsc::channel();
        // It fails once the jar has gone, and then stdin ends too.
        thread::spawn(move || {
            queued
                .iter()
                .try_for_each(|line: String| io::stdout().write_all(line.as_bytes()))
        });
        Arc::new(Self {
            lines,
            last_want: AtomicU64::new(0),
            wants: Mutex::default(),
        })
    }

    pub fn reply(&self, id: u64, reply: &Reply) {
        let _ = self.lines.send(reply.line(id));
    }

    /// The grants of the node's throttle that the jar knows by this number.
    pub fn grants_of(self: &Arc<Self>, throttle: u64) -> Grants {
        let parent = self.clone();
        Grants::new(move |bytes| {
            let (grant, granted) = oneshot::channel();
            let id = parent.last_want.fetch_add(1, Relaxed);
            parent.wants.lock().insert(id, grant);
            parent.reply(id, &Reply::Want { throttle, bytes });
            granted.map(|bytes| bytes.unwrap_or(0)).boxed()
        })
    }

    pub fn take_grant(&self, grant: &Grant) {
        if let Some(want) = self.wants.lock().remove(&grant.id) {
            // Its download may have ended meanwhile.
            let _ = want.send(grant.bytes);
        }
    }
}
