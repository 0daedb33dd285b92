//! Keeps each curve in the unit of its first point, so that `1.02s` does not fall below `980ms`.

use serde::{Deserialize, Serialize};

use crate::shapes::Field;
use crate::text::{Fingerprint, Scale};

const MAX_NAMES: usize = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Units(Vec<(Fingerprint, Scale)>);

impl Units {
    pub fn convert(&mut self, field: &mut Field) {
        let (Some(scale), name) = (field.scale, field.meaning.id) else { return };
        match self.0.iter().find(|(known, _)| *known == name) {
            Some(&(_, first)) if first != scale => {
                let value = &mut field.number.value;
                *value = scale.convert(*value, first).unwrap_or(*value);
            }
            None if self.0.len() < MAX_NAMES => self.0.push((name, scale)),
            _ => {}
        }
    }
}
