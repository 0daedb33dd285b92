//! Samples as columns of small differences. A log prints a few digits of each number, which as a
//! double would be eight bytes of noise.

use gpuwatch_proto::{Column, Sample, SampleColumns};

const UNSET: u8 = 0;
const BITS: u8 = 1;
const DECIMAL: u8 = 2;
/// Up to here a power of ten is exact, so to divide by it is to parse the decimal.
const POWERS_OF_TEN: [f64; 19] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18,
];
/// Names beyond this many share a history, which costs only bytes.
const LANES: usize = 32;

#[derive(Clone, Copy, Default)]
struct Number {
    form: u8,
    whole: i64,
}

/// A column, and the last number that was set in each of its lanes.
#[derive(Default)]
struct DeltaColumn {
    column: Column,
    last: [Number; LANES],
    /// How many forms and differences have been read.
    read: (usize, usize),
}

pub fn of(samples: &[Sample]) -> SampleColumns {
    let [mut values, mut steps, mut epochs, mut times, mut offsets] = <[DeltaColumn; 5]>::default();
    for sample in samples {
        values.push_real(sample.name, Some(sample.value));
        steps.push(0, sample.step.map(Number::of_bits));
        epochs.push_real(0, sample.epoch);
        times.push_real(0, sample.time);
        offsets.push(0, Some(Number::of_bits(sample.offset)));
    }
    let [values, steps, epochs, times, offsets] =
        [values, steps, epochs, times, offsets].map(|it| Some(it.column));
    let names = samples.iter().map(|sample| sample.name).collect();
    SampleColumns { names, values, steps, epochs, times, offsets }
}

/// `None` if a column is short, or has a form that does not exist.
pub fn samples(all: SampleColumns) -> Option<Vec<Sample>> {
    let [mut values, mut steps, mut epochs, mut times, mut offsets] =
        [all.values, all.steps, all.epochs, all.times, all.offsets].map(|column| DeltaColumn {
            column: column.unwrap_or_default(),
            ..DeltaColumn::default()
        });
    let sample = |name| {
        Some(Sample {
            name,
            value: values.next(name)??.real(),
            step: steps.next(0)?.map(|it| it.whole.cast_unsigned()),
            epoch: epochs.next(0)?.map(Number::real),
            time: times.next(0)?.map(Number::real),
            offset: offsets.next(0)??.whole.cast_unsigned(),
        })
    };
    all.names.into_iter().map(sample).collect()
}

impl Number {
    fn of_bits(bits: u64) -> Self {
        Self { form: BITS, whole: bits.cast_signed() }
    }

    fn of_decimal(real: f64, form: u8) -> Option<Self> {
        let scaled = real * POWERS_OF_TEN.get(usize::from(form.checked_sub(DECIMAL)?))?;
        let number = Self { form, whole: (scaled + 0.5_f64.copysign(scaled)) as i64 };
        (number.real().to_bits() == real.to_bits()).then_some(number)
    }

    fn real(self) -> f64 {
        match self.form.checked_sub(DECIMAL) {
            Some(places) => self.whole as f64 / POWERS_OF_TEN[usize::from(places)],
            None => f64::from_bits(self.whole.cast_unsigned()),
        }
    }
}

impl DeltaColumn {
    /// The last one's form is tried first, so that a trailing zero does not change it.
    fn push_real(&mut self, lane: u32, real: Option<f64>) {
        let last_form = self.last[lane as usize % LANES].form;
        let number = |real: f64| {
            let forms = [last_form].into_iter().chain((DECIMAL..).take(POWERS_OF_TEN.len()));
            let decimal = forms.into_iter().find_map(|form| Number::of_decimal(real, form));
            decimal.unwrap_or(Number::of_bits(real.to_bits()))
        };
        self.push(lane, real.map(number));
    }

    fn push(&mut self, lane: u32, number: Option<Number>) {
        self.column.forms.push(number.map_or(UNSET, |number| number.form));
        if let Some(number) = number {
            let last = std::mem::replace(&mut self.last[lane as usize % LANES], number);
            self.column.differences.push(number.whole.wrapping_sub(last.whole));
        }
    }

    fn next(&mut self, lane: u32) -> Option<Option<Number>> {
        let form = *self.column.forms.get(self.read.0)?;
        self.read.0 += 1;
        if form == UNSET {
            return Some(None);
        }
        let last = &mut self.last[lane as usize % LANES];
        let difference = *self.column.differences.get(self.read.1)?;
        self.read.1 += 1;
        *last = Number { form, whole: last.whole.wrapping_add(difference) };
        (usize::from(form) < usize::from(DECIMAL) + POWERS_OF_TEN.len()).then_some(Some(*last))
    }
}
