//! Moments in time, as they are stored, shown and typed: RFC 3339, to the millisecond.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// It has no finer part than it shows, so a time that is copied from the output names that moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Moment(Timestamp);

impl Moment {
    pub fn now() -> Self {
        Self::of(SystemTime::now())
    }

    /// A file's time can be anything. One that no calendar has counts as 1970.
    pub fn of(time: SystemTime) -> Self {
        let time = Timestamp::try_from(time).unwrap_or_default();
        Self::from_millis(time.as_millisecond()).unwrap_or(Self(time))
    }

    /// Since 1970.
    pub fn from_millis(millis: i64) -> Option<Self> {
        Timestamp::from_millisecond(millis).ok().map(Self)
    }

    pub fn millis(self) -> i64 {
        self.0.as_millisecond()
    }

    pub fn system_time(self) -> SystemTime {
        self.0.try_into().expect("Linux has every year")
    }

    /// Zero if it lies ahead.
    pub fn age(self) -> Duration {
        self.system_time().elapsed().unwrap_or_default()
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse().map(Self).map_err(|_| {
            "write a date, a time and its zone as in RFC 3339, such as 2027-01-02T15:04:00Z or \
             2027-01-02T23:04:00+08:00"
        })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_its_zone_and_may_have_any() {
        let utc = "2027-01-02T15:04:00Z".parse::<Moment>();
        for same in ["2027-01-02T23:04:00+08:00", " 2027-01-02 15:04:00+00:00\n"] {
            assert_eq!(same.parse(), utc);
        }
        for vague in ["2027-01-02", "2027-01-02T15:04:00", "yesterday"] {
            assert!(vague.parse::<Moment>().is_err(), "{vague}");
        }
    }

    #[test]
    fn what_is_shown_parses_back_to_the_same_moment() {
        let moment = Moment::of(SystemTime::UNIX_EPOCH + Duration::from_nanos(1_234_567_891));
        assert_eq!(moment.to_string(), "1970-01-01T00:00:01.234Z");
        assert_eq!(moment.to_string().parse(), Ok(moment));
    }
}
