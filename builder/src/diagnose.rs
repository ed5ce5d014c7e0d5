//! Tells an author which lines of Rust break the rules, and what to write instead.

use crate::llvm_ir::{Ir, Line};
use crate::ptx::{self, Rule};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Source(Line),
    /// An opcode, when no line of Rust is known.
    Ptx(String),
}

#[derive(Default)]
struct Fault {
    kernels: BTreeSet<String>,
    /// Lines in other crates, reached from the place, where the fault itself lies.
    within: BTreeSet<Line>,
}

/// Broken rules. Each place counts once, however many kernels it was inlined into.
#[derive(Default)]
pub struct Faults(BTreeMap<(Rule, Place), Fault>);

impl Faults {
    /// Checks every kernel of a tidied module.
    pub fn find(module: &str, may_contract: bool) -> Self {
        let mut faults = Self::default();
        for (kernel, entry) in ptx::entries(module) {
            for finding in ptx::check(kernel, entry) {
                if !(may_contract && finding.rule == Rule::Contraction) {
                    faults.add(finding.rule, Place::Ptx(outline(&finding)), kernel);
                }
            }
        }
        faults
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Unrounded arithmetic comes only from `asm!`, where its opcode is easy to find.
    pub fn can_be_located(&self) -> bool {
        self.0.keys().any(|(rule, _)| *rule != Rule::Contraction)
    }

    /// Moves each fault to the innermost line of the author's own that leads to it.
    pub fn locate(
        self,
        ir: &str,
        is_own: impl Fn(&Path) -> bool,
        is_core: impl Fn(&Path) -> bool,
    ) -> Self {
        let ir = Ir::parse(ir);
        let mut located = Self::default();
        for ((rule, opcode), fault) in self.0 {
            let mut unplaced = Fault::default();
            for kernel in fault.kernels {
                let mut placed = false;
                for stack in ir.causes(&kernel, rule) {
                    let Some(inner) = stack.iter().find(|line| !is_core(&line.file)) else {
                        continue;
                    };
                    let own = stack.iter().find(|line| is_own(&line.file)).unwrap_or(inner);
                    let fault = located.add(rule, Place::Source(own.clone()), &kernel);
                    fault.within.extend((inner != own).then(|| inner.clone()));
                    placed = true;
                }
                unplaced.kernels.extend((!placed).then_some(kernel));
            }
            if !unplaced.kernels.is_empty() {
                located.0.insert((rule, opcode), unplaced);
            }
        }
        located
    }

    pub fn merge(mut self, other: Self) -> Self {
        for (key, fault) in other.0 {
            let merged = self.0.entry(key).or_default();
            merged.kernels.extend(fault.kernels);
            merged.within.extend(fault.within);
        }
        self
    }

    fn add(&mut self, rule: Rule, place: Place, kernel: &str) -> &mut Fault {
        let fault = self.0.entry((rule, place)).or_default();
        fault.kernels.insert(kernel.into());
        fault
    }
}

/// A statement without the registers that vary from kernel to kernel. A call keeps its callee.
fn outline(finding: &ptx::Finding) -> String {
    let kernel = ptx::Kernel::parse("", &finding.statement);
    match kernel.instructions.first() {
        Some(step) if finding.rule != Rule::Call => step.opcode.into(),
        _ => finding.statement.clone(),
    }
}

/// Starts each line with its line break, so that it can follow a heading.
impl fmt::Display for Faults {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut faults = self.0.iter().peekable();
        while let Some(((rule, place), Fault { kernels, within })) = faults.next() {
            match place {
                Place::Source(line) => write!(out, "\n{line}: {}", rule.fault())?,
                Place::Ptx(opcode) => write!(out, "\n`{opcode}` in the PTX: {}", rule.fault())?,
            }
            within.iter().try_for_each(|line| write!(out, "\n    inlined from {line}"))?;
            kernels.iter().take(1).try_for_each(|name| write!(out, "\n    in kernel `{name}`"))?;
            if kernels.len() > 1 {
                write!(out, " and {} more", kernels.len() - 1)?;
            }
            if faults.peek().is_none_or(|((next, _), _)| next != rule) {
                write!(out, "\nhelp: {}", rule.remedy())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn module(statement: &str) -> String {
        ["a", "b"].map(|name| format!(".visible .entry {name}()\n{{\n{statement}\n}}\n")).concat()
    }

    #[test]
    fn only_contraction_can_be_allowed() {
        let unrounded = module("mul.f32 %r1,%r2,%r3;");
        let report = Faults::find(&unrounded, false).to_string();
        assert_eq!(report.matches("`mul.f32` in the PTX").count(), 1, "{report}");
        assert!(report.contains("in kernel `a` and 1 more"), "{report}");
        assert!(Faults::find(&unrounded, true).is_empty());
        assert!(!Faults::find(&module("trap;"), true).is_empty());
    }

    #[test]
    fn a_fault_with_no_line_is_still_reported() {
        let faults = Faults::find(&module("trap;"), false).locate("", |_| true, |_| false);
        assert!(faults.to_string().contains("`trap` in the PTX"), "{faults}");
    }
}
