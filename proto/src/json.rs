//! Serializers for the fields whose JSON is not what serde would derive.

use serde::{Serialize, Serializer};

use crate::Word;

/// An enum as its short name; `null` if it is unspecified or newer than this build.
pub(crate) fn word<E: Word, S: Serializer>(value: &i32, to: S) -> Result<S::Ok, S::Error> {
    E::try_from(*value).ok().and_then(E::word).serialize(to)
}

/// JSON has no NaN or infinity, so those are strings.
pub(crate) fn number<S: Serializer>(value: &f64, to: S) -> Result<S::Ok, S::Error> {
    match *value {
        f64::INFINITY => to.serialize_str("inf"),
        f64::NEG_INFINITY => to.serialize_str("-inf"),
        value if value.is_nan() => to.serialize_str("nan"),
        value => to.serialize_f64(value),
    }
}
