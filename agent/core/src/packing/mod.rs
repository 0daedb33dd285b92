//! Makes reports small. A tick's are mostly the last tick's, so they are sent as matches with those.

pub mod columns;

use gpuwatch_proto::{Bundle, LogBatch, Packed, Report, report::Kind};
use lz4_flex::block::{compress_with_dict, decompress_with_dict};
use prost::Message;

pub const MAX_BUNDLE_BYTES: usize = 16 << 20;
/// The dictionary is the end of the last bundle, after a little of those before it.
const LAST_BYTES: usize = 56 << 10;
const EARLIER_BYTES: usize = 4 << 10;
/// After a bundle this large, the earlier ones are dropped from the dictionary, to save memory.
const ENOUGH_BYTES: usize = 3 << 10;

/// One end of one call. Both ends must see every bundle, in order.
#[derive(Default)]
pub struct Packing {
    dictionary: Vec<u8>,
}

impl Packing {
    pub fn pack(&mut self, kinds: Vec<Kind>) -> Packed {
        let mut reports = Vec::from_iter(kinds.into_iter().map(|kind| Report { kind: Some(kind) }));
        let samples = batches(&mut reports).map(|it| columns::of(&std::mem::take(&mut it.samples)));
        let bytes = Bundle { samples: samples.collect(), reports }.encode_to_vec();
        let block = compress_with_dict(&bytes, &self.dictionary);
        let ends_earlier = bytes.len() >= ENOUGH_BYTES;
        self.remember(&bytes, ends_earlier);
        Packed { block: block.into(), size: bytes.len() as u32, ends_earlier }
    }

    /// The bytes of the bundle, for [`reports`]. `None` if it is damaged or too large.
    pub fn expand(&mut self, Packed { block, size, ends_earlier }: &Packed) -> Option<Vec<u8>> {
        let size = Some(*size as usize).filter(|size| *size <= MAX_BUNDLE_BYTES)?;
        let bytes = decompress_with_dict(block, size, &self.dictionary).ok()?;
        self.remember(&bytes, *ends_earlier);
        Some(bytes)
    }

    fn remember(&mut self, bundle: &[u8], ends_earlier: bool) {
        let (dictionary, last) = (&mut self.dictionary, bundle.len().min(LAST_BYTES));
        let earlier = if ends_earlier { 0 } else { EARLIER_BYTES };
        dictionary.drain(..dictionary.len().saturating_sub(earlier));
        dictionary.reserve_exact(last);
        dictionary.extend_from_slice(&bundle[bundle.len() - last..]);
        dictionary.shrink_to(dictionary.len() + last / 8);
    }
}

/// `None` if the bundle is damaged.
pub fn reports(bundle: &[u8]) -> Option<Vec<Kind>> {
    let Bundle { mut reports, samples } = Bundle::decode(bundle).ok()?;
    let mut samples = samples.into_iter();
    for batch in batches(&mut reports) {
        batch.samples = columns::samples(samples.next()?)?;
    }
    Some(reports.into_iter().filter_map(|report| report.kind).collect())
}

fn batches(reports: &mut [Report]) -> impl Iterator<Item = &mut LogBatch> {
    reports.iter_mut().filter_map(|report| match &mut report.kind {
        Some(Kind::Batch(batch)) => Some(batch),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::{LogText, Sample};
    use proptest::{option, prelude::*, test_runner::RngSeed};

    use super::*;

    fn unpack(packing: &mut Packing, packed: &Packed) -> Option<Vec<Kind>> {
        reports(&packing.expand(packed)?)
    }

    fn batch(samples: Vec<Sample>) -> Kind {
        Kind::Batch(LogBatch { samples, ..LogBatch::default() })
    }

    /// Unlike `==`, it tells every NaN and both zeros apart.
    fn bits(kinds: &[Kind]) -> Vec<(Vec<u8>, Vec<u64>)> {
        let of = |kind: &Kind| {
            let samples = if let Kind::Batch(it) = kind { &it.samples[..] } else { &[] };
            let values = samples.iter().map(|sample| sample.value.to_bits());
            (Report { kind: Some(kind.clone()) }.encode_to_vec(), values.collect())
        };
        kinds.iter().map(of).collect()
    }

    fn number() -> impl Strategy<Value = f64> {
        prop_oneof![
            any::<u64>().prop_map(f64::from_bits),
            (any::<i32>(), 0..25)
                .prop_map(|(digits, places)| format!("{digits}e-{places}").parse().unwrap()),
            prop::sample::select(&[0.0, -0.0, f64::NAN, f64::INFINITY, 1e300, 9e18][..]),
        ]
    }

    fn report() -> impl Strategy<Value = Kind> {
        let name = prop_oneof![0..3_u32, any::<u32>()];
        let sample = (
            name,
            number(),
            any::<(Option<u64>, u64)>(),
            option::of(number()),
            option::of(number()),
        )
            .prop_map(|(name, value, (step, offset), epoch, time)| Sample {
                name,
                value,
                step,
                epoch,
                time,
                offset,
            });
        prop_oneof![
            prop::collection::vec(sample, 0..20).prop_map(batch),
            (0..70_000_usize, any::<u8>()).prop_map(|(count, byte)| Kind::Text(LogText {
                bytes: vec![byte; count],
                ..LogText::default()
            })),
        ]
    }

    #[test]
    fn a_printed_value_takes_about_three_bytes_with_its_step_time_and_place() {
        let sample = |index: u64| {
            let (line, noise) = (index / 3, index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 51);
            Sample {
                name: (index % 3) as u32,
                value: format!("2.{noise:04}").parse().unwrap(),
                step: Some(50_000 + line),
                epoch: None,
                time: Some(format!("{}.{}", 1_800_000_000 + line / 10, line % 10).parse().unwrap()),
                offset: 80 * line,
            }
        };
        let block = Packing::default().pack(vec![batch((0..240).map(sample).collect())]).block;
        assert!(block.len() < 3 * 240, "{}", block.len());
    }

    #[test]
    fn a_bundle_that_claims_to_be_huge_is_refused() {
        let honest = Packing::default().pack(vec![batch(Vec::new())]);
        assert_eq!(Packing::default().expand(&Packed { size: u32::MAX, ..honest }), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn every_bit_arrives(bundles in prop::collection::vec(prop::collection::vec(report(), 0..4), 0..5)) {
            let [mut agent, mut aggregator, mut keeps_earlier] = <[Packing; 3]>::default();
            for kinds in bundles {
                let packed = agent.pack(kinds.clone());
                prop_assert_eq!(bits(&unpack(&mut aggregator, &packed).unwrap()), bits(&kinds));
                let unflagged = Packed { ends_earlier: false, ..packed };
                prop_assert_eq!(bits(&unpack(&mut keeps_earlier, &unflagged).unwrap()), bits(&kinds));
            }
        }

        #[test]
        fn damage_causes_no_panic(kind in report(), at: prop::sample::Index, byte: u8) {
            let packed = Packing::default().pack(vec![kind]);
            let mut damaged = packed.block.to_vec();
            *at.get_mut(&mut damaged) = byte;
            unpack(&mut Packing::default(), &Packed { block: damaged.into(), ..packed });
        }
    }
}
