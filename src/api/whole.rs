//! Integers in requests. To JSON Schema `5e7` and `50000000.0` are integers too, and Python writes
//! a computed rate that way.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, Unexpected, Visitor};

pub fn required<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: TryFrom<u64, Error: fmt::Display>,
{
    T::try_from(Whole::deserialize(from)?.0).map_err(Error::custom)
}

pub fn nullable<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::deserialize(from)?.map(|Whole(number)| number))
}

struct Whole(u64);

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_u64(WholeVisitor).map(Self)
    }
}

struct WholeVisitor;

impl Visitor<'_> for WholeVisitor {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number from 0 to 2^64 - 1")
    }

    fn visit_u64<E>(self, number: u64) -> Result<u64, E> {
        Ok(number)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<u64, E> {
        match number.fract() == 0.0 && (0.0..u64::MAX as f64).contains(&number) {
            true => Ok(number as u64),
            false => Err(E::invalid_value(Unexpected::Float(number), &self)),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::api::ThrottleSetting;

    fn rate(number: &str) -> serde_json::Result<Option<u64>> {
        let setting = serde_json::from_str(&format!(r#"{{"bytes_per_second": {number}}}"#));
        setting.map(|setting: ThrottleSetting| setting.bytes_per_second)
    }

    #[test]
    fn a_whole_number_may_be_written_with_a_point_or_an_exponent() {
        for number in ["50000000", "50000000.0", "5e7"] {
            assert_eq!(rate(number).unwrap(), Some(50_000_000), "{number}");
        }
    }

    #[test]
    fn fractions_and_numbers_out_of_range_are_refused() {
        for number in ["0.5", "-1", "-1.0", "18446744073709551616", "\"1\""] {
            assert!(rate(number).is_err(), "{number}");
        }
    }
}
