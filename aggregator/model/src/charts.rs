//! Which of a run's curves belong on one chart, and the order in which every client shows them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use gpuwatch_core::compact::is_familiar;
use gpuwatch_proto::{Curve, Run, Split};

const SPLITS: [(Split, &[&str]); 4] = [
    (Split::Train, &["training", "train", "trn", "训练集", "训练"]),
    (Split::Validation, &["validation", "validate", "valid", "val", "evaluation", "eval", "dev"]),
    (Split::Validation, &["验证集", "验证"]),
    (Split::Test, &["testing", "test", "测试集", "测试"]),
];
/// What tells best how a run is doing, the best first.
const TOPICS: [&str; 4] = ["loss", "损失", "reward", "acc"];

/// The fields are compared in this order, and the least comes first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
struct SortKey {
    /// A single point is most likely a setting, such as `loss_weight`.
    is_single: bool,
    topic: usize,
    is_held_out: bool,
    /// As `box_loss` is, and `loss` is not.
    is_qualified: bool,
    is_unfamiliar: bool,
    is_learning_rate: bool,
    /// Of curves that are otherwise equal the earlier comes first, so that the order is steady.
    position: usize,
}

pub fn assign(mut curve: Curve) -> Curve {
    curve.split = write_chart(&curve.name, &mut curve.chart).into();
    curve
}

/// Gives each of a run's curves its `rank`, and makes the first the `headline`.
pub fn rank(run: &mut Run) {
    let order = order(run.latest.iter().map(|curve| (curve.name.as_str(), curve.count)));
    run.headline = order.first().map(|first| run.latest[*first].name.clone());
    (0..).zip(order).for_each(|(rank, position)| run.latest[position].rank = rank);
}

/// Takes curves' names and counts of points, and returns their positions, the most telling first.
/// The curves of one chart stay together, at the place of the best of them.
pub fn order<'a>(curves: impl Iterator<Item = (&'a str, u64)>) -> Vec<usize> {
    // This runs each second on up to thousands of names, so charts are told apart by a hash.
    let (hasher, mut chart) = (BuildHasherDefault::<DefaultHasher>::new(), String::new());
    let mut keys = Vec::from_iter(curves.enumerate().map(|(position, (name, count))| {
        let split = write_chart(name, &mut chart);
        let key = SortKey {
            is_single: count < 2,
            topic: TOPICS.iter().position(|topic| chart.contains(topic)).unwrap_or(TOPICS.len()),
            is_held_out: matches!(split, Split::Validation | Split::Test),
            is_qualified: !TOPICS.contains(&&*chart),
            is_unfamiliar: !is_familiar(&chart),
            is_learning_rate: ["lr", "learning_rate"].contains(&&*chart),
            position,
        };
        (hasher.hash_one(&chart), key)
    }));
    keys.sort_unstable();
    let mut charts = Vec::from_iter(keys.chunk_by(|a, b| a.0 == b.0));
    charts.sort_unstable_by_key(|chart| chart[0].1);
    // The learning rate is worth an early place but not the first: it does not show learning.
    let can_lead = |key: SortKey| !key.is_learning_rate && !key.is_single;
    if let Some(leader) = charts.iter().position(|chart| can_lead(chart[0].1)) {
        charts[..=leader].rotate_right(1);
    }
    charts.into_iter().flatten().map(|(_, key)| key.position).collect()
}

/// Sets `chart` to the name in lower case, less any word for its split, which is returned.
fn write_chart(name: &str, chart: &mut String) -> Split {
    let (before, split, after) = find_split(name).unwrap_or((name, Split::Unspecified, ""));
    chart.clear();
    chart.extend(before.chars().chain(after.chars()).flat_map(char::to_lowercase));
    split
}

/// The split that a name speaks of, with the text before and after its word.
fn find_split(name: &str) -> Option<(&str, Split, &str)> {
    let is_joiner = |char| " _-/.:()[]".contains(char);
    let places =
        name.match_indices(|char: char| char.is_alphabetic()).map(|(at, _)| name.split_at(at));
    places.filter(|(before, rest)| is_word_edge(before, rest)).find_map(|(before, rest)| {
        let (split, after) = strip_split(rest)?;
        let (before, after) = match after.strip_prefix([')', ']']) {
            _ if before.is_empty() => (before, without_number(after).trim_start_matches(is_joiner)),
            closed => (before.trim_end_matches(is_joiner), closed.unwrap_or(after)),
        };
        (!before.is_empty() || !after.is_empty()).then_some((before, split, after))
    })
}

fn strip_split(text: &str) -> Option<(Split, &str)> {
    SPLITS.iter().find_map(|(split, words)| {
        words.iter().find_map(|word| {
            let (start, after) = text.split_at_checked(word.len())?;
            (start.eq_ignore_ascii_case(word) && is_word_edge(start, after))
                .then_some((*split, after))
        })
    })
}

fn is_word_edge(before: &str, after: &str) -> bool {
    let Some((last, next)) = before.chars().next_back().zip(after.chars().next()) else {
        return true;
    };
    let is_camel_case = last.is_ascii_lowercase() && next.is_ascii_uppercase();
    is_camel_case || !last.is_ascii_alphabetic() || !next.is_ascii_alphabetic()
}

/// Boosting libraries number their sets, as in `valid_1's rmse` and `validation_0-auc`.
fn without_number(after_split: &str) -> &str {
    let rest =
        after_split.trim_start_matches('_').trim_start_matches(|it: char| it.is_ascii_digit());
    rest.strip_prefix("'s ").unwrap_or(if rest.starts_with(['-', '_']) {
        rest
    } else {
        after_split
    })
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::LatestValue;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn chart_and_split(name: &str) -> (String, Split) {
        let curve = assign(Curve { name: name.into(), ..Curve::default() });
        (curve.chart.clone(), curve.split())
    }

    #[test]
    fn train_and_validation_share_a_chart() {
        use Split::*;
        for (name, chart, split) in [
            ("loss", "loss", Unspecified),
            ("Train Loss", "loss", Train),
            ("val/loss", "loss", Validation),
            ("eval_loss", "loss", Validation),
            ("Loss/test", "loss", Test),
            ("loss (val)", "loss", Validation),
            ("valLoss", "loss", Validation),
            ("验证集损失", "损失", Validation),
            ("test/Acc@1", "acc@1", Test),
            ("val/3d_iou", "3d_iou", Validation),
            ("metrics/val/mAP", "metrics/map", Validation),
            ("validation/main/loss", "main/loss", Validation),
            ("training's rmse", "rmse", Train),
            ("valid_1's rmse", "rmse", Validation),
            ("validation_0-auc", "auc", Validation),
            ("value_loss", "value_loss", Unspecified),
            ("interval", "interval", Unspecified),
            ("val", "val", Unspecified),
        ] {
            assert_eq!(chart_and_split(name), (chart.into(), split), "{name}");
        }
    }

    #[test]
    fn the_training_loss_leads_and_each_chart_stays_together() {
        for (names, expected) in [
            ("lr val/loss box_loss loss", "loss val/loss box_loss lr"),
            ("lr acc val_loss", "val_loss acc lr"),
            ("speed val_acc acc val_loss=1 ppl loss", "loss val_loss acc val_acc ppl speed"),
            ("loss_weight=1 lr psnr ssim", "psnr lr ssim loss_weight"),
            ("seed=1 lr", "lr seed"),
            ("", ""),
        ] {
            let curves = names.split_whitespace().map(|name| LatestValue {
                name: name.trim_end_matches("=1").into(),
                count: if name.ends_with("=1") { 1 } else { 9 },
                ..LatestValue::default()
            });
            let mut run = Run { latest: curves.collect(), ..Run::default() };
            rank(&mut run);
            let ranked = Vec::from_iter(run.ranked().into_iter().map(|curve| &*curve.name));
            assert_eq!(ranked.join(" "), expected);
            assert_eq!(run.headline.as_deref(), expected.split_whitespace().next());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_curve_gets_a_chart(name in r"(val|Train|验证|'s |[_/()1İé ]|loss){1,6}") {
            prop_assert!(!chart_and_split(&name).0.is_empty());
        }
    }
}
