//! Cuts a message's lists and texts down to size before it is decoded, since two bytes on the wire
//! can become hundreds in memory. It goes by the `.proto` files, so a new field is bounded too.

use std::{borrow::Cow, collections::HashMap, sync::LazyLock};

use prost::{
    Message,
    encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint},
};
use prost_types::{
    FieldDescriptorProto, FileDescriptorSet,
    field_descriptor_proto::{Label, Type},
};

const LIST_ITEMS: usize = 256;
const TEXT_BYTES: usize = 8 << 10;
const BINARY_BYTES: usize = 256 << 10;
/// One line of a log can give half as many.
const BATCH_POINTS: usize = 1 << 16;

/// The lists that may be longer than [`LIST_ITEMS`], or must be shorter.
const LISTS: [(&str, usize); 16] = [
    ("Bundle.reports", 4096),
    ("Bundle.samples", 4096),
    ("Column.differences", BATCH_POINTS),
    ("Disks.disks", 64),
    ("GpuReading.mig_instances", 64),
    ("GpuSample.gpus", 128),
    ("HostLoad.networks", 64),
    ("Jobs.exits", 2048),
    ("LogBatch.names", BATCH_POINTS),
    ("LogBatch.samples", BATCH_POINTS),
    ("LogSummary.events", 32),
    ("LogSummary.evidence", 8),
    ("SampleColumns.names", BATCH_POINTS),
    ("SlurmNode.gpus", 16),
    ("SlurmReport.jobs", 1000),
    ("SlurmReport.nodes", 2000),
];
/// The texts and bytes that may be longer than the usual.
const LENGTHS: [(&str, usize); 3] = [
    ("GpuProcess.command", 128 << 10),
    ("LateReadings.packed", 2 << 20),
    ("Search.subject", 128 << 10),
];

/// Lists within lists multiply, so all that is kept of a message counts against this.
const ROOM: usize = 500_000;
const ROOM_OF_A_MESSAGE: usize = 4;
/// Enough for the fields of a GPU's process and of the messages around it.
const USUAL_COUNTS: usize = 128;

static SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::load);

/// Why a message cannot be taken at all.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadMessage {
    #[error("a damaged report")]
    Damaged,
    #[error("a report of over {ROOM} parts")]
    Crowded,
}

#[derive(Default)]
pub struct Trimmer {
    used_room: usize,
    /// How many of each field have come, for each message that is open, the outermost first.
    counts: Vec<usize>,
    /// The first thing that it has had to cut, in words.
    pub excess: Option<String>,
}

struct Schema {
    by_name: HashMap<String, usize>,
    /// The fields of each message, by their numbers.
    messages: Vec<Vec<Option<Field>>>,
}

struct Field {
    name: String,
    most: usize,
    holds: Holds,
}

enum Holds {
    Message(usize),
    Text(usize),
    Bytes(usize),
    Number,
}

/// What becomes of one field.
enum FieldAction<'a> {
    Kept,
    Dropped,
    Becomes(Cow<'a, [u8]>),
}

impl Trimmer {
    /// `kind` names the message that `bytes` are. What one trimmer keeps shares one [`ROOM`].
    pub fn trim<'a>(&mut self, kind: &str, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, BadMessage> {
        self.counts.reserve(USUAL_COUNTS);
        self.message(*SCHEMA.by_name.get(kind).ok_or(BadMessage::Damaged)?, bytes)
    }

    fn message<'a>(&mut self, kind: usize, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, BadMessage> {
        self.take_room(ROOM_OF_A_MESSAGE)?;
        let fields = &SCHEMA.messages[kind];
        let (mut rest, mut trimmed, base) = (bytes, None::<Vec<u8>>, self.counts.len());
        self.counts.resize(base + fields.len(), 0);
        while !rest.is_empty() {
            let start = bytes.len() - rest.len();
            let (number, content) = next_field(&mut rest).ok_or(BadMessage::Damaged)?;
            let fate = match fields.get(number as usize) {
                Some(Some(field)) => self.field(field, content, base + number as usize)?,
                // A newer agent's, which decoding skips.
                _ => FieldAction::Kept,
            };
            if let FieldAction::Kept = fate {
                let whole = &bytes[start..bytes.len() - rest.len()];
                trimmed.iter_mut().for_each(|trimmed| trimmed.extend_from_slice(whole));
                continue;
            }
            let trimmed = trimmed.get_or_insert_with(|| bytes[..start].to_vec());
            if let FieldAction::Becomes(content) = fate {
                encode_key(number, WireType::LengthDelimited, trimmed);
                encode_varint(content.len() as u64, trimmed);
                trimmed.extend_from_slice(&content);
            }
        }
        self.counts.truncate(base);
        Ok(trimmed.map_or(bytes.into(), Cow::Owned))
    }

    /// `tally` is its place in `counts`.
    fn field<'a>(
        &mut self,
        field: &Field,
        content: Option<&'a [u8]>,
        tally: usize,
    ) -> Result<FieldAction<'a>, BadMessage> {
        let (room, Field { name, most, .. }) = (field.most - self.counts[tally], field);
        let too_many = || format!("more than {most} {name}");
        if room == 0 {
            self.excess.get_or_insert_with(too_many);
            return Ok(FieldAction::Dropped);
        }
        let (items, kept) = match (&field.holds, content) {
            (_, None) => (1, None),
            (Holds::Message(kind), Some(bytes)) => (1, Some(self.message(*kind, bytes)?)),
            (Holds::Text(limit) | Holds::Bytes(limit), Some(bytes)) if bytes.len() > *limit => {
                self.excess.get_or_insert_with(|| format!("a {name} of over {limit} bytes"));
                let is_text = matches!(field.holds, Holds::Text(_));
                let is_boundary = |at: &usize| !is_text || bytes[*at] & 0xc0 != 0x80;
                (1, Some(bytes[..(0..=*limit).rfind(is_boundary).unwrap_or(0)].into()))
            }
            (Holds::Text(_) | Holds::Bytes(_), _) => (1, None),
            // A packed list, in which each number ends with a byte under 128.
            (Holds::Number, Some(bytes)) => {
                let ends = (1..).zip(bytes).filter(|(_, byte)| **byte < 0x80).map(|(end, _)| end);
                let (items, end) = (1..).zip(ends).take(room).last().unwrap_or_default();
                if end < bytes.len() {
                    self.excess.get_or_insert_with(too_many);
                }
                (items, Some(bytes[..end].into()))
            }
        };
        self.counts[tally] += items;
        if *most > 1 {
            self.take_room(items)?;
        }
        let is_cut = |kept: &Cow<[u8]>| Some(kept.len()) != content.map(<[u8]>::len);
        Ok(kept.filter(is_cut).map_or(FieldAction::Kept, FieldAction::Becomes))
    }

    fn take_room(&mut self, room: usize) -> Result<(), BadMessage> {
        self.used_room += room;
        if self.used_room > ROOM { Err(BadMessage::Crowded) } else { Ok(()) }
    }
}

/// Its number, and its content if that has a length.
fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(u32, Option<&'a [u8]>)> {
    let (number, wire_type) = decode_key(bytes).ok()?;
    let length = match wire_type {
        WireType::Varint => decode_varint(bytes).map(|_| 0).ok()?,
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::LengthDelimited => decode_varint(bytes).ok()?.try_into().ok()?,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    let content = bytes.split_off(..length)?;
    Some((number, (wire_type == WireType::LengthDelimited).then_some(content)))
}

impl Schema {
    fn load() -> Self {
        let files = FileDescriptorSet::decode(gpuwatch_proto::DESCRIPTORS).unwrap_or_default().file;
        let all = Vec::from_iter(files.into_iter().flat_map(|file| file.message_type));
        let by_name = HashMap::from_iter(all.iter().map(|it| it.name().to_owned()).zip(0..));
        let messages = all.iter().map(|message| {
            let last = message.field.iter().map(|field| field.number()).max().unwrap_or(0);
            let numbered = |number| message.field.iter().find(|field| field.number() == number);
            Vec::from_iter((0..=last).map(|it| Field::of(message.name(), numbered(it)?, &by_name)))
        });
        Self { messages: messages.collect(), by_name }
    }
}

impl Field {
    fn of(
        message: &str,
        field: &FieldDescriptorProto,
        messages: &HashMap<String, usize>,
    ) -> Option<Self> {
        let path = format!("{message}.{}", field.name());
        let limit = |table: &[(&str, usize)], usual| {
            table.iter().find(|(name, _)| *name == path).map_or(usual, |(_, limit)| *limit)
        };
        let holds = match field.r#type() {
            Type::Message => Holds::Message(*messages.get(field.type_name().rsplit('.').next()?)?),
            Type::String => Holds::Text(limit(&LENGTHS, TEXT_BYTES)),
            Type::Bytes => Holds::Bytes(limit(&LENGTHS, BINARY_BYTES)),
            _ => Holds::Number,
        };
        let most = if field.label() == Label::Repeated { limit(&LISTS, LIST_ITEMS) } else { 1 };
        Some(Self { name: field.name().replace('_', " "), most, holds })
    }
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::{GpuProcess, GpuReading, GpuSample, Job};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn trimmed<M: Message + Default>(kind: &str, message: &M) -> (M, Option<String>) {
        let (mut trimmer, bytes) = (Trimmer::default(), message.encode_to_vec());
        (M::decode(&*trimmer.trim(kind, &bytes).unwrap()).unwrap(), trimmer.excess)
    }

    #[test]
    fn each_limit_names_a_field() {
        for (path, _) in LISTS.iter().chain(&LENGTHS) {
            let (message, name) = path.split_once('.').unwrap();
            let mut fields = SCHEMA.messages[SCHEMA.by_name[message]].iter().flatten();
            assert!(fields.any(|field| field.name == name.replace('_', " ")), "{path}");
        }
    }

    #[test]
    fn lists_that_are_each_within_their_limit_can_be_too_much_together() {
        let processes = vec![GpuProcess::default(); LIST_ITEMS];
        let gpus = vec![GpuReading { processes, ..GpuReading::default() }; 128];
        let (bytes, mut trimmer) =
            (GpuSample { gpus, ..GpuSample::default() }.encode_to_vec(), Trimmer::default());
        let outcomes = [(); 4].map(|()| trimmer.trim("GpuSample", &bytes).map(|it| it.len()));
        let whole = || Ok(bytes.len());
        assert_eq!(outcomes, [whole(), whole(), whole(), Err(BadMessage::Crowded)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn only_what_is_over_a_limit_is_lost(count in 120..136_u32, letters in 2725..2735_usize) {
            let gpu = |index, name: String| GpuReading { index: Some(index), name: Some(name), power_watts: Some(1.5), ..GpuReading::default() };
            let sample = |count, letters| GpuSample {
                gpus: Vec::from_iter((0..count).map(|index| gpu(index, "损".repeat(letters)))),
                source: Some("nvml".into()),
                ..GpuSample::default()
            };
            let (sent, expected) = (sample(count, letters), sample(count.min(128), letters.min(TEXT_BYTES / 3)));
            let (kept, excess) = trimmed("GpuSample", &sent);
            prop_assert!(kept == expected);
            prop_assert_eq!(excess.is_some(), kept != sent);
        }

        #[test]
        fn a_packed_list_is_cut_between_numbers(gpus in prop::collection::vec(any::<u32>(), 250..260)) {
            let (kept, excess) = trimmed("Job", &Job { gpus: gpus.clone(), own: true, ..Job::default() });
            prop_assert_eq!((&kept.gpus[..], kept.own), (&gpus[..gpus.len().min(LIST_ITEMS)], true));
            prop_assert_eq!(excess, (gpus.len() > LIST_ITEMS).then(|| "more than 256 gpus".into()));
        }
    }
}
