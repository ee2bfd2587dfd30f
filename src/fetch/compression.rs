//! Compressing only while it pays: levels are tried in turn, and the fastest is kept.

use std::time::Duration;

use parking_lot::Mutex;

/// zstd levels, where zero is none.
const LEVELS: [u8; 3] = [0, 1, crate::api::MAX_ZSTD_LEVEL];
/// Over all connections. A link this fast outruns a gateway that compresses.
const FAST_LINK: f64 = 600e6;
/// A level must beat the one below by this much, since it costs the node's CPU.
const GAIN: f64 = 1.08;
/// Every so many requests another level is tried again, for files and links change.
const RETRY_EVERY: usize = 12;
const TRIAL_BYTES: u64 = 2 << 20;
/// Requests stay this short, so that a wrong choice is soon found out.
const BETWEEN_TRIALS: u64 = 16 << 20;
/// Less than this says more about latency than about rate.
const SAMPLE_BYTES: u64 = 512 << 10;

#[derive(Debug, Default)]
pub struct Compression(Mutex<Record>);

#[derive(Debug, Default)]
struct Record {
    /// Bytes of files a second, at each level.
    rates: [Option<f64>; 3],
    requests: usize,
}

impl Compression {
    /// The level for the next request, and the most bytes to ask for at it.
    pub fn level(&self) -> (u8, u64) {
        let Record { rates, requests } = &mut *self.0.lock();
        *requests += 1;
        let trial = |at: usize| (LEVELS[at], TRIAL_BYTES);
        match rates[0] {
            None if *requests % RETRY_EVERY == 2 => return trial(0),
            None => return trial(1),
            Some(plain) if plain > FAST_LINK => return (0, u64::MAX),
            Some(_) => {}
        }
        // A level that has not been tried yet is given the benefit of the doubt.
        let pays = |at: &usize| match (rates[*at - 1], rates[*at]) {
            (Some(below), Some(rate)) => rate > below * GAIN,
            (below, _) => below.is_some(),
        };
        let best = (1..LEVELS.len()).take_while(pays).last().unwrap_or(0);
        match *requests % RETRY_EVERY {
            0 if best == 1 && requests.is_multiple_of(2 * RETRY_EVERY) => trial(0),
            0 if best == 1 => trial(2),
            0 => trial(1),
            _ if rates[best].is_none() => trial(best),
            _ => (LEVELS[best], BETWEEN_TRIALS),
        }
    }

    /// Records that one of `connections` got `bytes` of files in `time`.
    pub fn record(&self, level: u8, bytes: u64, time: Duration, connections: usize) {
        let at = LEVELS.iter().position(|known| *known == level);
        if let Some(at) = at.filter(|_| bytes >= SAMPLE_BYTES) {
            let rate = bytes as f64 * connections as f64 / time.as_secs_f64().max(1e-6);
            // A harmonic mean, so that one burst from a buffer counts for little.
            let known = &mut self.0.lock().rates[at];
            *known = Some(known.map_or(rate, |known| 2.0 / (1.0 / known + 1.0 / rate)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The level used most over a copy whose rate at each of the levels is given in MB/s.
    fn settles_on(rates: [u64; 3]) -> u8 {
        let compression = Compression::default();
        let mut used = [0; 4];
        for _ in 0..100 {
            let (level, _) = compression.level();
            used[usize::from(level)] += 1;
            let bytes = rates[usize::from(level).min(2)] * 1_000_000;
            compression.record(level, bytes, Duration::from_secs(1), 1);
        }
        LEVELS
            .into_iter()
            .max_by_key(|level| used[usize::from(*level)])
            .unwrap()
    }

    #[test]
    fn the_fastest_level_is_kept_and_ties_go_to_the_cheaper() {
        assert_eq!(settles_on([2000, 3000, 3000]), 0);
        assert_eq!(settles_on([100, 101, 101]), 0);
        assert_eq!(settles_on([100, 400, 300]), 1);
        assert_eq!(settles_on([10, 40, 50]), 3);
    }
}
