//! The inputs on which candidates are validated.

use crate::study::record::{Input, Settings};
use oracle::{Fixture, tail_widths, thirty_three_tile_width};

/// The near-zero fixture has four kinds of row.
const STRUCTURED_ROWS: u32 = 4;
/// At an odd width, later rows start off a 16-byte boundary.
const EDGE_ROWS: u32 = 2;

/// An input, and the one that replaces it before the graph is replayed.
#[derive(Clone, Copy)]
pub struct Case {
    pub first: Input,
    pub changed: Input,
}

impl Case {
    fn new([first, changed]: [Fixture; 2], rows: u32, cols: u32, seed: u64) -> Self {
        Self {
            first: Input { fixture: Some(first), rows, cols, seed },
            changed: Input { fixture: Some(changed), rows, cols, seed: seed.wrapping_add(1) },
        }
    }

    /// The batch that is timed.
    pub fn timed(settings: &Settings, batch: u32) -> Self {
        let mut case = Self::new([Fixture::Random; 2], batch, settings.width, settings.seed);
        if settings.data.is_some() {
            case.first.fixture = None;
        }
        case
    }

    /// Every fixture, at the timed width.
    pub fn structured(settings: &Settings) -> [Self; Fixture::ALL.len()] {
        Fixture::ALL.map(|fixture| {
            Self::new([fixture, Fixture::Random], STRUCTURED_ROWS, settings.width, settings.seed)
        })
    }

    /// The tails and the 33-tile row of one tile width.
    ///
    /// The common-offset fixture's first row is negative, which catches a maximum padded with zero.
    /// The outlier's first row ends in its largest value, which catches a skipped last element.
    pub fn edges(settings: &Settings, tile: u32, max_elements: usize) -> Vec<Self> {
        let fixtures = [Fixture::CommonOffset, Fixture::Outlier];
        (tail_widths(tile as usize).into_iter())
            .chain([thirty_three_tile_width(tile as usize)])
            .filter(|cols| cols * EDGE_ROWS as usize <= max_elements)
            .map(|cols| Self::new(fixtures, EDGE_ROWS, cols as u32, settings.seed))
            .collect()
    }
}
