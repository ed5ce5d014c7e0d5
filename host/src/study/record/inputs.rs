//! Saved input bytes. Device and oracle both get what is read back from disk.

use super::names::{INPUTS, RUN};
use super::run::Run;
use super::store::Folder;
use super::study::Study;
use crate::study::buffers::Shape;
use anyhow::{Context, Result, ensure};
use oracle::{Fixture, Matrix};
use serde::{Deserialize, Serialize};

/// All that it takes to generate an input again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// None for the first rows of the run's [`Data`](super::Data).
    pub fixture: Option<Fixture>,
    pub rows: u32,
    pub cols: u32,
    pub seed: u64,
}

impl Input {
    pub fn shape(self) -> Shape {
        Shape { rows: self.rows, cols: self.cols }
    }

    /// Panics for a user's rows, which only their file or a record can give.
    pub fn generate(self) -> Matrix {
        let fixture = self.fixture.expect("the input is a fixture");
        fixture.generate(self.rows as usize, self.cols as usize, self.seed)
    }

    pub fn name(self) -> &'static str {
        self.fixture.map_or("user", Fixture::name)
    }

    fn file(self) -> String {
        format!("{INPUTS}{}-{}x{}-{}.f32", self.name(), self.rows, self.cols, self.seed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedInput {
    pub input: Input,
    pub sha256: String,
}

impl Folder {
    /// Reads an input that has been saved.
    pub fn input(&self, input: Input) -> Result<Matrix> {
        let bytes = self.read_bytes(&input.file())?;
        Ok(Matrix::from_le_bytes(input.rows as usize, input.cols as usize, &bytes)?)
    }
}

/// The inputs of one run.
pub struct Inputs<'a> {
    pub study: &'a Study,
    pub saved: Vec<SavedInput>,
}

impl Inputs<'_> {
    /// Writes an input's file, unless the record has it. If the run has used the input before,
    /// the bytes must be the same.
    pub fn save(&mut self, input: Input) -> Result<()> {
        let file = input.file();
        write_once(self.study, input)?;
        let sha256 = self.study.checksum(&file).context("an input was not saved")?;
        match self.saved.iter().find(|saved| saved.input == input) {
            Some(saved) => ensure!(saved.sha256 == sha256, "{file} is not what was validated"),
            None => self.saved.push(SavedInput { input, sha256 }),
        }
        Ok(())
    }

    /// Saves an input, and reads it back.
    pub fn load(&mut self, input: Input) -> Result<Matrix> {
        self.save(input)?;
        self.study.input(input)
    }

    /// Loads two different inputs at once.
    pub fn load_both(&mut self, [first, second]: [Input; 2]) -> Result<[Matrix; 2]> {
        let load = |input| write_once(self.study, input).and_then(|()| self.study.input(input));
        let matrices = rayon::join(|| load(first), || load(second));
        let matrices = [matrices.0?, matrices.1?];
        self.save(first).and(self.save(second)).map(|()| matrices)
    }
}

fn write_once(study: &Study, input: Input) -> Result<()> {
    if study.holds(&input.file()) {
        return Ok(());
    }
    let matrix = match input.fixture {
        Some(_) => input.generate(),
        None => users_rows(study, input)?,
    };
    study.write(&[(input.file(), matrix.to_le_bytes())])
}

/// The file is read once for each batch, and must agree with the batches that are saved.
fn users_rows(study: &Study, input: Input) -> Result<Matrix> {
    let Run { settings, .. } = study.read(RUN)?;
    let data = settings.data.context("the run names no input file")?;
    let matrix = data.first_rows(input.rows as usize, input.cols as usize)?;
    let batches = settings.batches.iter().map(|&rows| Input { rows, ..input });
    if let Some(saved) = batches.filter(|it| study.holds(&it.file())).max_by_key(|it| it.rows) {
        let same = study.input(saved)?.values().iter().zip(matrix.values()).all(|(a, b)| a == b);
        ensure!(same, "{:?} has changed since this sweep first read it", data.path);
    }
    Ok(matrix)
}
