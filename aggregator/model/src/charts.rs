//! Which of a run's curves belong on one chart, and which stands for the run.

use gpuwatch_proto::{Curve, LatestValue, Split};

const SPLITS: [(Split, &str); 3] = [
    (Split::Train, "training train trn 训练集 训练"),
    (Split::Validation, "validation validate valid val evaluation eval dev 验证集 验证"),
    (Split::Test, "testing test 测试集 测试"),
];
/// What a headline is about, the best first.
const HEADLINES: [&str; 4] = ["loss", "损失", "reward", "acc"];

pub fn assign(mut curve: Curve) -> Curve {
    let (chart, split) = chart_and_split(&curve.name);
    (curve.chart, curve.split) = (chart, split.into());
    curve
}

/// Of curves that are equally fit, the first, so that the choice is steady.
pub fn headline(curves: &[LatestValue]) -> Option<String> {
    let best = curves.iter().min_by_key(|curve| {
        let (chart, split) = chart_and_split(&curve.name);
        let subject = HEADLINES.iter().position(|subject| chart.contains(subject));
        (
            // A single point is most likely a setting, such as `loss_weight`.
            curve.count < 2,
            subject.unwrap_or(HEADLINES.len()),
            matches!(split, Split::Validation | Split::Test),
            !HEADLINES.contains(&&*chart),
            ["lr", "learning_rate"].contains(&&*chart),
        )
    });
    best.map(|curve| curve.name.clone())
}

fn chart_and_split(name: &str) -> (String, Split) {
    let is_joiner = |char| " _-/.:()[]".contains(char);
    for (at, _) in name.char_indices() {
        let (before, rest) = name.split_at(at);
        let Some((split, after)) = strip_split(rest).filter(|_| is_word_edge(before, rest)) else {
            continue;
        };
        let (before, after) = match after.strip_prefix([')', ']']) {
            _ if before.is_empty() => (before, without_number(after).trim_start_matches(is_joiner)),
            closed => (before.trim_end_matches(is_joiner), closed.unwrap_or(after)),
        };
        if !(before.is_empty() && after.is_empty()) {
            return (format!("{before}{after}").to_lowercase(), split);
        }
    }
    (name.to_lowercase(), Split::Unspecified)
}

fn strip_split(text: &str) -> Option<(Split, &str)> {
    SPLITS.iter().find_map(|(split, words)| {
        words.split(' ').find_map(|word| {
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
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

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
    fn the_headline_is_the_training_loss_if_there_is_one() {
        for (names, expected) in [
            ("lr val/loss box_loss loss", Some("loss")),
            ("lr acc val_loss", Some("val_loss")),
            ("loss_weight=1 lr psnr ssim", Some("psnr")),
            ("", None),
        ] {
            let curves = names.split_whitespace().map(|name| LatestValue {
                name: name.trim_end_matches("=1").into(),
                count: if name.ends_with("=1") { 1 } else { 9 },
                ..LatestValue::default()
            });
            assert_eq!(headline(&Vec::from_iter(curves)).as_deref(), expected);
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
