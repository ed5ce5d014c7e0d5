//! The sections on what went wrong, and where the time went.

use super::contents::Record;
use super::document::Look::{Bad, Number, Prose, Words};
use super::document::{Block, table, text};
use crate::study::record::evidence::{Check, Verdict};
use crate::study::record::{Attempt, Ending};
use itertools::Itertools;

/// Where each failure happened, and what it was.
fn list(record: &Record) -> Vec<(String, String)> {
    let mut failures = Vec::new();
    for attempt in &record.ledger.attempts {
        let error = match &attempt.ending {
            Ending::Finished => continue,
            Ending::Failed { error } => error,
            Ending::Interrupted => "its process ended before it did",
        };
        failures.push((name(attempt), error.to_owned()));
    }
    let wrong = record.validation.iter().flat_map(|validation| validation.wrong());
    failures.extend(wrong.map(|wrong| ("validation".to_owned(), wrong.to_string())));
    for (number, measurement) in (1..).zip(&record.measurements) {
        let wrong = measurement.wrong.iter().map(ToString::to_string);
        let all = wrong.chain(measurement.unavailable.iter().cloned());
        failures.extend(all.map(|what| (format!("measurement-{number}"), what)));
    }
    let mut note = |check: &Check, age| {
        if check.verdict != Verdict::Passed {
            let what = format!("{}; see {}", check.verdict, check.output);
            failures.push((format!("{}{age}", check.name), what));
        }
    };
    record.evidence.superseded.iter().for_each(|check| note(check, " (since repeated)"));
    record.evidence.checks().into_iter().for_each(|check| note(check, ""));
    for closing in record.closings.iter().filter(|closing| !closing.is_clean()) {
        failures.push((format!("the end of {}", closing.command), closing.to_string()));
    }
    failures
}

fn name(attempt: &Attempt) -> String {
    match &attempt.parent {
        Some(started) => format!("{} (of the run of {started})", attempt.phase),
        None => attempt.phase.clone(),
    }
}

/// One sentence for the top of the report.
pub fn tally(record: &Record) -> String {
    match list(record).as_slice() {
        [] => "Nothing failed.".into(),
        failures => {
            let places = failures.iter().map(|(place, _)| place).unique().join(", ");
            format!("There were failures in: {places}.")
        }
    }
}

pub fn failures(record: &Record) -> Vec<Block> {
    let failures = list(record);
    if failures.is_empty() {
        return vec![text("None.")];
    }
    let rows = failures.iter().map(|(place, what)| vec![Bad.of(place), Prose.of(what)]);
    vec![table("Every failure", "Where|What", rows)]
}

pub fn ledger(record: &Record) -> Vec<Block> {
    let attempts = record.ledger.attempts.iter().map(|attempt| {
        vec![
            Words.of(name(attempt)),
            if attempt.ending == Ending::Finished { Words } else { Bad }.of(&attempt.ending),
            Number.of(format!("{:.1}", attempt.elapsed_ms as f64 / 1e3)),
            Words.of(&attempt.started_utc),
            Words.of(&attempt.sources),
        ]
    });
    let closings = (record.closings.iter())
        .map(|it| vec![Words.of(&it.command), Words.of(it), Words.of(&it.ended_utc)]);
    vec![
        text(format!("{}, failures and earlier runs included.", record.ledger)),
        table("Every attempt", "Phase|Ending|Seconds|Started|Sources", attempts),
        table("The check at each command's end", "Command|Left behind|Ended", closings),
    ]
}
