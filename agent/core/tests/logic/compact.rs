use gpuwatch_core::compact::{CurveSet, MAX_CURVES, MAX_POINTS, thin};
use gpuwatch_proto::{Curve, Point};
use proptest::prelude::*;

fn curves(points: impl IntoIterator<Item = (String, f64)>) -> Vec<Curve> {
    let mut set = CurveSet::default();
    for (name, value) in points {
        set.push(&name, Point { value, ..Point::default() });
    }
    set.into_curves()
}

fn indexes(points: &[Point]) -> Vec<u64> {
    points.iter().map(|point| point.index).collect()
}

#[test]
fn every_point_is_kept_up_to_the_limit_and_the_whole_run_past_it() {
    let of_length = |count: usize| {
        let value = |at| match at {
            777 => f64::INFINITY,
            778 => f64::NAN,
            9001 => -5.0,
            _ => (at as f64).sin(),
        };
        curves((0..count).map(|at| ("loss".into(), value(at)))).remove(0)
    };
    assert_eq!(of_length(MAX_POINTS).points.len(), MAX_POINTS);
    let long = of_length(300_000);
    assert!(long.count == 300_000 && (5000..=MAX_POINTS).contains(&long.points.len()));
    assert!([0, 777, 778, 9001, 299_999].iter().all(|index| indexes(&long.points).contains(index)));
}

#[test]
fn a_settings_dump_crowds_out_neither_a_live_curve_nor_a_new_validation_one() {
    let before = ["lr", "wobble", "wobble"].map(String::from);
    let dump = (0..3000).map(|at| format!("setting{at}"));
    let names = before.into_iter().chain(dump).chain(["val/score".into()]);
    let names: Vec<String> =
        curves(names.map(|name| (name, 1.0))).into_iter().map(|curve| curve.name).collect();
    assert_eq!(names.len(), MAX_CURVES);
    assert_eq!([&names[0], &names[1], &names[1999]], ["lr", "wobble", "val/score"]);
}

#[test]
fn past_the_limit_the_established_curves_stay_whole_and_the_rest_are_counted() {
    let mut set = CurveSet::default();
    for _ in 0..3 {
        let names = (0..2006).map(|at| format!("layer{at}")).chain(["loss".into()]);
        names.for_each(|name| set.push(&name, Point::default()));
    }
    assert!(set.left_out_note().unwrap().contains("that a run keeps: 7."));
    let curves = set.into_curves();
    assert!(curves.len() == 2000 && curves.iter().all(|curve| curve.count == 3));
    assert_eq!(curves[1999].name, "loss");
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn thinning_on_the_way_leaves_what_thinning_at_the_end_does(
        values in prop::collection::vec((prop_oneof![(0..5).prop_map(f64::from), prop::num::f64::ANY], prop::bool::weighted(0.05)), 0..600),
        limit in 5..60_usize,
    ) {
        let (mut early, mut late) = (Vec::new(), Vec::new());
        for (index, (value, thin_now)) in (0..).zip(&values) {
            let point = Point { value: *value, index, ..Point::default() };
            early.push(point);
            late.push(point);
            if *thin_now {
                thin(&mut early, index + 1, limit);
            }
        }
        thin(&mut early, values.len() as u64, limit);
        thin(&mut late, values.len() as u64, limit);
        prop_assert!(late.len() <= limit);
        prop_assert_eq!(indexes(&early), indexes(&late));
    }
}
