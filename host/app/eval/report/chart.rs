//! A conversation's context from request to request, as an SVG drawing that stretches to any width.

use itertools::Itertools;
use recap_core::text::{count, thousands};

use super::conversation::Conversation;
use crate::eval::page::{colour, join};

/// A longer line is drawn from the lowest and the highest request of so many equal parts.
const PARTS: usize = 120;
/// The drawing's own units, in both directions.
const SIZE: usize = 1000;
const AXIS_STEP: usize = 50_000;

/// The labels are HTML, since text in the drawing would stretch with it.
pub fn render(conversation: &Conversation, [started, ended]: [&str; 2]) -> String {
    let Conversation { recorded, planners, compacted_after, .. } = conversation;
    let largest = planners.iter().chain([recorded]).flat_map(|bill| &bill.sizes).max();
    let (top, requests) =
        (largest.map_or(1, |&tokens| tokens.max(1)).next_multiple_of(AXIS_STEP), recorded.sizes.len());
    let x = |request: usize| request * SIZE / requests.saturating_sub(1).max(1);
    let points = |sizes: &[usize]| {
        extremes(sizes).map(|(request, tokens)| format!("{},{}", x(request), SIZE - tokens * SIZE / top)).join(" ")
    };
    let line = |(position, sizes): (usize, &Vec<usize>)| {
        format!(r#"<polyline points="{}" stroke="{}"/>"#, points(sizes), colour(position))
    };
    let area = format!(r#"<polygon points="0,{SIZE} {} {},{SIZE}"/>"#, points(&recorded.sizes), x(requests - 1));
    let marks = join(compacted_after, |&request| format!(r#"<path d="M{} 0V{SIZE}"/>"#, x(request).min(SIZE)));
    let lines = join(planners.iter().map(|bill| &bill.sizes).enumerate().rev(), line);
    let (middle, top, requests) = (thousands(top / 2), thousands(top), count(requests, "request"));
    format!(
        r#"<figure><div class="y"><span>{top}</span><span>{middle}</span><span>0</span></div>
<svg viewBox="0 0 {SIZE} {SIZE}" preserveAspectRatio="none" role="img" aria-label="The context in tokens, over {requests}">{area}{marks}{lines}</svg>
<div class="x"><span>{started}</span><span>{requests}</span><span>{ended}</span></div></figure>"#
    )
}

/// Thins `sizes` out, and keeps every peak and the drop after it.
fn extremes(sizes: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    let length = sizes.len().div_ceil(PARTS).max(1);
    let of_part = move |(number, part): (usize, &[usize])| {
        let ends = part.iter().position_minmax().into_option().map(<[usize; 2]>::from);
        ends.into_iter().flatten().sorted().map(move |place| number * length + place)
    };
    let kept = sizes.chunks(length).enumerate().flat_map(of_part).chain(sizes.len().checked_sub(1));
    kept.dedup().map(|request| (request, sizes[request]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_the_peak_the_drop_and_the_end() {
        let sizes = Vec::from_iter((0..5000).map(|request| if request < 1234 { request } else { request - 1200 }));
        let kept = Vec::from_iter(extremes(&sizes));
        assert!(kept.len() <= 2 * PARTS + 1 && kept.is_sorted());
        assert!([(1233, 1233), (1234, 34), (4999, 3799)].iter().all(|point| kept.contains(point)));
        assert_eq!(Vec::from_iter(extremes(&[7])), [(0, 7)]);
    }
}
