use std::collections::BTreeSet;

use gpuwatch_model::alerts::incidents::Key;
use gpuwatch_proto::{AlertStatus, DeliveryState};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

#[derive(Clone, Copy, Debug)]
enum Step {
    Progress(Outcome),
    Stall,
    End(RunState, Outcome),
    CutLink,
    Pass(u32),
    Restart,
    Take,
    Fail,
    Refuse,
}

const HEALTHY: &[Step] = &[
    Step::Progress(Outcome::Ok),
    Step::Progress(Outcome::Traceback),
    Step::End(RunState::Finished, Outcome::Ok),
    Step::End(RunState::Ended, Outcome::Cancelled),
    Step::CutLink,
    Step::Pass(3),
    Step::Pass(130),
    Step::Restart,
    Step::Take,
];
const TROUBLED: &[Step] = &[
    Step::Progress(Outcome::Nan),
    Step::Stall,
    Step::End(RunState::Failed, Outcome::Nan),
    Step::End(RunState::Failed, Outcome::Oom),
    Step::Fail,
    Step::Refuse,
];

/// Returns every message that was taken.
fn play(world: &mut World, steps: &[Step]) -> Vec<AlertMessage> {
    let (mut run, mut taken) = (world.live(Outcome::Ok), Vec::new());
    for step in steps.iter().chain(&[Step::Pass(200), Step::Take]) {
        world.now += 2.0;
        match *step {
            Step::Progress(outcome) => run = world.live(outcome),
            Step::Stall => run = world.stalled(),
            Step::End(state, outcome) => run = world.gone(state, outcome),
            Step::CutLink => {
                world.host(offline("gpu1"));
                if run.end_time.is_none() {
                    world.run(Run { stall: None, ..with_state(&run, RunState::Unknown) });
                }
                world.pass(20);
            }
            Step::Pass(seconds) => world.pass(seconds),
            Step::Restart => world.restart(),
            Step::Take => taken.extend(world.take("lab")),
            Step::Fail => drop(world.answer("lab", DeliveryResult::failed("503".into()))),
            Step::Refuse => drop(world.answer("lab", DeliveryResult::Rejected("400".into()))),
        }
        world.host(online("gpu1"));
        world.run(run.clone());
    }
    taken
}

fn any_steps() -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec(select([HEALTHY, TROUBLED].concat()), 0..40)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_healthy_run_raises_no_alarm(steps in prop::collection::vec(select(HEALTHY), 0..40)) {
        let mut world = World::new();
        prop_assert_eq!(play(&mut world, &steps), []);
        prop_assert_eq!(world.active(), NOTHING);
    }

    #[test]
    fn each_incident_is_told_once_and_its_end_once_after_that(steps in any_steps()) {
        let (mut world, mut told) = (World::new(), BTreeSet::new());
        for message in play(&mut world, &steps) {
            for Alert { id, .. } in &message.alerts {
                prop_assert!(told.insert((id.clone(), message.status())));
                prop_assert!(told.contains(&(id.clone(), AlertStatus::Raised)));
            }
        }
        let mut active = BTreeSet::new();
        for alert in world.ledger.alerts() {
            prop_assert!(alert.end_time.is_some() || active.insert(Key::of(alert)));
            let was_told = |status| told.contains(&(alert.id.clone(), status));
            let was_refused = alert.deliveries.iter().any(|it| it.state() == DeliveryState::Refused);
            if kinds::defaults().contains(&alert.kind()) && !was_refused {
                prop_assert!(was_told(AlertStatus::Raised));
                let has_cleared = alert.resolution.is_some() && alert.replaced_by.is_none();
                prop_assert!(!has_cleared || was_told(AlertStatus::Cleared));
            }
        }
    }

    #[test]
    fn restarts_and_cut_links_are_no_news(
        steps in any_steps(),
        upsets in prop::collection::vec(select(&[Step::Restart, Step::CutLink, Step::Pass(130)]), 1..6),
    ) {
        let mut upset = steps.clone();
        upset.extend([Step::Pass(200), Step::Take].into_iter().chain(upsets));
        prop_assert_eq!(play(&mut World::new(), &upset), play(&mut World::new(), &steps));
    }
}
