//! The `id` of a record, which is given back with each of its sentences.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// Any JSON value, exactly as it was written, so that no number is rounded. Clones share it.
#[derive(Clone, Debug)]
pub struct Id(Arc<RawValue>);

impl Id {
    pub fn json(&self) -> &str {
        self.0.get()
    }
}

impl From<Value> for Id {
    fn from(value: Value) -> Id {
        Id(to_raw_value(&value).expect("a value is valid JSON").into())
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Id) -> bool {
        self.json() == other.json()
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Id, D::Error> {
        Ok(Id(Box::<RawValue>::deserialize(deserializer)?.into()))
    }
}
