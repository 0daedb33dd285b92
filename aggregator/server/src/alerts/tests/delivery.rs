use gpuwatch_model::alerts::incidents::MAX_KEPT;
use gpuwatch_proto::DeliveryState;

use super::*;
use crate::alerts::{Silence, outbox::MAX_QUEUED};

fn stall_and_resume(world: &mut World) {
    world.run(world.stalled());
    world.pass(10);
    world.run(world.live(Outcome::Ok));
    world.pass(1);
}

fn count(world: &World, state: DeliveryState) -> usize {
    let deliveries = world.ledger.alerts().flat_map(|alert| &alert.deliveries);
    deliveries.filter(|delivery| delivery.state() == state).count()
}

#[test]
fn a_message_is_kept_until_it_is_taken_and_its_end_follows_it() {
    let mut world = World::new();
    stall_and_resume(&mut world);
    let tried = world.answer("lab", DeliveryResult::failed("503".into()));
    world.restart();
    assert_eq!(world.ledger.next_message("lab").map(|it| it.1), tried);
    assert_eq!(world.told("lab"), ["raised run_stalled", "cleared run_stalled"]);
    world.restart();
    assert_eq!(world.within(600), NOTHING);
    assert!(world.ledger.alerts().flat_map(|it| &it.deliveries).map(|it| it.attempts).eq([2, 1]));
}

#[test]
fn nobody_hears_of_the_end_of_what_they_were_never_told() {
    let mut world = World::new();
    world.route("away", &["default"]);
    stall_and_resume(&mut world);
    world.route("late", &["default"]);
    world.answer("lab", DeliveryResult::Rejected("404".into()));
    world.skip(86_400);
    assert_eq!(["lab", "away", "late"].map(|name| world.told(name).len()), [0; 3]);
    assert_eq!(
        [DeliveryState::Refused, DeliveryState::Dropped].map(|it| count(&world, it)),
        [1, 1]
    );
}

#[test]
fn after_a_silence_only_what_still_holds_is_told() {
    let mut world = World::new();
    let silence =
        Silence { run: Some("3fa9".into()), end_time: START + 100.0, ..Silence::default() };
    world.ledger.silences.push(silence);
    stall_and_resume(&mut world);
    world.run(world.failed("silenced"));
    world.run(Run { id: "another".into(), ..world.failed("told") });
    world.pass(10);
    world.run(world.stalled());
    assert_eq!(world.within(10), ["raised run_failed"]);
    assert_eq!(world.within(100), ["raised run_stalled"]);
    assert_eq!(world.ledger.alerts().filter(|alert| alert.silenced).count(), 2);
}

#[test]
fn the_queue_and_the_record_are_bounded_and_what_is_forgotten_is_not_told_again() {
    let mut world = World::new();
    let mut runs = Vec::new();
    for number in 0..MAX_KEPT + 250 {
        world.now += 1.0;
        runs.push(Run { id: number.to_string(), ..world.failed("") });
        world.run(runs[number].clone());
        if number == MAX_QUEUED + 2 {
            assert_eq!(count(&world, DeliveryState::Dropped), 3);
            assert_eq!(world.take("lab").len(), MAX_QUEUED);
            world.ledger.routes.clear();
        }
        if number % 100 == 0 {
            world.pass(1);
        }
    }
    world.skip(3600);
    world.route("lab", &["default"]);
    world.restart();
    runs.into_iter().for_each(|run| world.run(run));
    assert_eq!(world.within(1), NOTHING);
    // Those that ended at one tick are forgotten together.
    assert!(world.ledger.alerts().count() <= MAX_KEPT + 100);
}
