//! Chooses between the agent and the recipes.

use std::{collections::VecDeque, time::Duration};

/// An agent that dies this often within the window is given a rest.
const DEATHS: usize = 3;
const WINDOW: Duration = Duration::from_secs(300);

#[derive(Debug, PartialEq)]
pub enum Choice {
    Agent,
    /// For this long, or for good.
    Recipes {
        reason: String,
        duration: Option<Duration>,
    },
}

pub struct ModePolicy {
    ssh_only: bool,
    retry: Duration,
    deaths: VecDeque<Duration>,
    /// Why the agent is not used, and until when.
    fallback: Option<(String, Duration)>,
}

impl ModePolicy {
    pub fn new(ssh_only: bool, retry: Duration) -> Self {
        Self { ssh_only, retry, deaths: VecDeque::new(), fallback: None }
    }

    pub fn choose(&self, now: Duration) -> Choice {
        match &self.fallback {
            _ if self.ssh_only => {
                Choice::Recipes { reason: "ssh_only is set".into(), duration: None }
            }
            Some((reason, until)) if now < *until => {
                Choice::Recipes { reason: reason.clone(), duration: Some(*until - now) }
            }
            _ => Choice::Agent,
        }
    }

    pub fn agent_refused(&mut self, reason: String, now: Duration) {
        self.deaths.clear();
        self.fallback = Some((reason, now + self.retry));
    }

    /// For an agent that ended while its connection stayed up.
    pub fn agent_died(&mut self, how: &str, now: Duration) {
        self.deaths.retain(|death| now < *death + WINDOW);
        self.deaths.push_back(now);
        if self.deaths.len() >= DEATHS {
            self.agent_refused(format!("the agent keeps dying ({how})"), now);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const RETRY: Duration = Duration::from_secs(600);

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn a_refused_agent_is_tried_again_later() {
        let mut policy = ModePolicy::new(false, RETRY);
        policy.agent_refused("noexec".into(), at(10));
        assert_eq!(
            policy.choose(at(110)),
            Choice::Recipes { reason: "noexec".into(), duration: Some(at(500)) }
        );
        assert_eq!(policy.choose(at(610)), Choice::Agent);
    }

    #[test]
    fn only_deaths_close_together_count() {
        let mut policy = ModePolicy::new(false, RETRY);
        for second in [0, 200, 400, 600, 700] {
            policy.agent_died("killed", at(second));
            assert_eq!(policy.choose(at(second)), Choice::Agent);
        }
        policy.agent_died("killed", at(800));
        let reason = "the agent keeps dying (killed)".into();
        assert_eq!(policy.choose(at(800)), Choice::Recipes { reason, duration: Some(RETRY) });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_agent_always_gets_another_turn_unless_it_is_ruled_out(
            ssh_only: bool,
            events in prop::collection::vec((0..400_u64, any::<bool>()), 0..20),
        ) {
            let (mut policy, mut now) = (ModePolicy::new(ssh_only, RETRY), at(0));
            for (gap, died) in events {
                now += at(gap);
                if died { policy.agent_died("", now) } else { policy.agent_refused(String::new(), now) }
                prop_assert_eq!(policy.choose(now + RETRY) == Choice::Agent, !ssh_only);
            }
        }
    }
}
