//! Fetches more history than one reply holds, a stretch of time after another.

use anyhow::Result;
use gpuwatch_proto::{GetHistoryRequest, GetHistoryResponse, TimeRange};
use tonic::{Code, Status};

/// A reply with fewer points leaves room for a longer stretch.
const SPARSE_POINTS: usize = 100_000;
/// Every host has one series of it, at most.
const HOST_FIGURE: &str = "cpu_percent";

/// Passes each page to `take`, oldest first. A range that one reply holds is one page.
pub async fn each_page(
    mut request: GetHistoryRequest,
    now: f64,
    mut ask: impl AsyncFnMut(GetHistoryRequest) -> Result<GetHistoryResponse, Status>,
    mut take: impl FnMut(&GetHistoryResponse) -> Result<()>,
) -> Result<()> {
    let is_too_much = |status: &Status| status.code() == Code::OutOfRange;
    match ask(request.clone()).await {
        Err(status) if is_too_much(&status) => {}
        whole => return take(&whole?),
    }
    if request.step_seconds.is_none() {
        // Every page must have the step that the server chooses for the whole range.
        let probe = GetHistoryRequest { figures: vec![HOST_FIGURE.into()], ..request.clone() };
        request.step_seconds = Some(ask(probe).await?.step_seconds);
    }
    // The server widens a range to whole steps, so pages that met within a step would repeat it.
    let step = f64::from(request.step_seconds().max(1));
    let TimeRange { since, until } = request.range.unwrap_or_default();
    let (mut since, end) = (since.unwrap_or(0.0), until.unwrap_or(now));
    let mut steps = ((end - since) / step / 2.0).floor().max(1.0);
    while since < end {
        let until = (((since / step).floor() + steps) * step).min(end);
        let range = Some(TimeRange { since: Some(since), until: Some(until) });
        match ask(GetHistoryRequest { range, ..request.clone() }).await {
            Err(status) if is_too_much(&status) && steps > 1.0 => steps = (steps / 2.0).floor(),
            page => {
                let page = page?;
                take(&page)?;
                if page.times.len() * page.series.len() < SPARSE_POINTS {
                    steps = (steps * 2.0).min(((end - until) / step).ceil().max(1.0));
                }
                since = until;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times given from 15 s to 1005 s, by a server whose replies hold `limit` steps of 10 s.
    async fn times(step_seconds: Option<u32>, limit: usize) -> Result<Vec<f64>> {
        let ask = async |request: GetHistoryRequest| {
            let TimeRange { since, until } = request.range.unwrap();
            let steps =
                (since.unwrap() / 10.0) as u32..(until.unwrap_or(1005.0) / 10.0).ceil() as u32;
            if steps.len() > limit && request.figures.is_empty() {
                return Err(Status::out_of_range("too many"));
            }
            let times = steps.map(|step| f64::from(step * 10)).collect();
            Ok(GetHistoryResponse { times, step_seconds: 10, ..GetHistoryResponse::default() })
        };
        let range = Some(TimeRange { since: Some(15.0), until: None });
        let request = GetHistoryRequest { range, step_seconds, ..GetHistoryRequest::default() };
        let mut times = Vec::new();
        let take = |page: &GetHistoryResponse| {
            times.extend(&page.times);
            Ok(())
        };
        each_page(request, 1005.0, ask, take).await.map(|()| times)
    }

    #[tokio::test]
    async fn pages_give_every_step_once() {
        let expected = Vec::from_iter((10..=1000).step_by(10).map(f64::from));
        for (step, limit) in [(Some(10), 100), (Some(10), 99), (Some(10), 1), (None, 7)] {
            assert_eq!(times(step, limit).await.unwrap(), expected, "{step:?} {limit}");
        }
    }

    #[tokio::test]
    async fn what_is_refused_for_a_single_step_stays_refused() {
        assert!(times(Some(10), 0).await.unwrap_err().to_string().contains("too many"));
    }
}
