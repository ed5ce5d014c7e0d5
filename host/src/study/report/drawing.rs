//! The page's SVG drawings, made from numbers alone.

use crate::study::record::evidence::{Span, Trace};
use itertools::Itertools;

/// A dot for each round, about a line at zero.
pub fn rounds(deltas: &[f64]) -> String {
    let (low, high) =
        deltas.iter().fold((0.0, 0.0), |(low, high), &it| (it.min(low), it.max(high)));
    let y = |value: f64| 21.0 - 18.0 * (value - low) / (high - low).max(f64::MIN_POSITIVE);
    let dots = deltas.iter().enumerate().map(|(round, &delta)| {
        let x = 128.0 * (round as f64 + 0.5) / deltas.len() as f64;
        format!("<circle cx=\"{x:.0}\" cy=\"{:.1}\" r=\"1.6\"/>", y(delta))
    });
    format!(
        "<svg class=\"rounds\" viewBox=\"0 0 128 24\" role=\"img\" aria-label=\"Each round's delta\">\
         <line x2=\"128\" y1=\"{zero:.1}\" y2=\"{zero:.1}\"/>{}</svg>",
        dots.format(""),
        zero = y(0.0)
    )
}

/// A line for each tile, row after row from the top, with its phases from left to right. They are
/// placed by the device's clock if it is `timed`, and otherwise by the order of their stamps.
pub fn timeline(trace: &Trace, timed: bool) -> String {
    const WIDTH: f64 = 300.0;
    const HEIGHT: f64 = 160.0;
    let place = |span: &Span| if timed { span.ns } else { span.tickets.map(u64::from) };
    let ends = trace.tiles.iter().flat_map(|tile| &tile.spans).map(|span| place(span)[1]);
    let last = ends.max().unwrap_or(0).max(1) as f64;
    let extent = if timed { format!("{:.0} µs", last / 1e3) } else { format!("{last} stamps") };
    let tiles = trace.tiles.len().max(1) as f64;
    let (mut paths, mut legend) = (String::new(), String::new());
    for (index, phase) in trace.phases.chars().filter(char::is_ascii_uppercase).enumerate() {
        let bars = trace.tiles.iter().enumerate().filter_map(|(line, tile)| {
            let [start, end] = place(tile.spans.get(index)?).map(|it| WIDTH * it as f64 / last);
            let (start, length) = (start.min(WIDTH - 1.0), (end - start).max(1.0));
            Some(format!("M{start:.1} {line}h{length:.1}v1h-{length:.1}"))
        });
        paths += &format!("<path class=\"{phase}\" d=\"{}\"/>", bars.format(""));
        let x = 110 + 30 * index;
        legend += &format!(
            "<rect class=\"{phase}\" x=\"{x}\" y=\"165\" width=\"8\" height=\"8\"/>\
             <text x=\"{}\" y=\"173\">{phase}</text>",
            x + 11
        );
    }
    format!(
        "<svg class=\"timeline\" viewBox=\"0 0 {WIDTH} 178\" role=\"img\" aria-label=\"Each tile's phases\">\
         <g transform=\"scale(1 {:.5})\">{paths}</g>{legend}<text y=\"173\">0</text>\
         <text x=\"{WIDTH}\" y=\"173\" text-anchor=\"end\">{extent}</text></svg>",
        HEIGHT / tiles
    )
}
