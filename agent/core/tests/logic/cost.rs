use std::time::Duration;

use gpuwatch_core::host::{Allowance, CostMeter};

#[test]
fn the_cost_is_of_the_agent_and_its_children_over_the_last_minute() {
    let mut meter = CostMeter::default();
    let mut read = |second: u64, ticks: u64| {
        let files = |path: &str| match path {
            "/proc/1/stat" => format!("1 (a) b) S 0 0 0 0 0 0 0 0 0 0 {ticks} 1 {ticks} 1 20 0"),
            "/proc/2/stat" => format!("2 (nvml) S 1 0 0 0 0 0 0 0 0 0 0 {ticks} 0 0 20 0"),
            "/proc/1/status" | "/proc/2/status" => "VmHWM:\t9 kB\nVmRSS:\t  512 kB\n".into(),
            _ => String::new(),
        };
        let cost = meter.read(&files, 1..=3, Duration::from_secs(second))?;
        assert_eq!(cost.memory_bytes, Some(1 << 20));
        Some(cost.cpu_percent)
    };
    assert_eq!([read(0, 50), read(9, 50), read(10, 150)], [Some(None), None, Some(Some(30.0))]);
    assert_eq!([read(60, 150), read(70, 150)], [Some(Some(5.0)), Some(Some(0.0))]);
}

#[test]
fn with_no_proc_the_cost_is_unknown() {
    let cost = CostMeter::default().read(&|_| String::new(), 1..=1, Duration::ZERO).unwrap();
    assert_eq!((cost.cpu_percent, cost.memory_bytes), (None, None));
}

#[test]
fn a_flood_gets_a_burst_and_then_a_twentieth_of_a_core() {
    let before = Duration::from_secs(600);
    let (mut allowance, turn) = (Allowance::new(before), Duration::from_millis(2));
    // A long idle time earns no more than the one burst.
    let (start, mut used) = (Duration::from_secs(86_400), Duration::ZERO);
    let (mut now, mut first_rest) = (start, None);
    while now < start + Duration::from_secs(1000) {
        let rest = allowance.rest(before + used, now);
        first_rest = first_rest.or((!rest.is_zero()).then_some(used));
        (used, now) = if rest.is_zero() { (used + turn, now + turn) } else { (used, now + rest) };
    }
    assert_eq!(first_rest.unwrap().as_secs(), 3);
    assert_eq!(used.as_secs_f64().round(), 3.0 + 1000.0 / 20.0);
}
