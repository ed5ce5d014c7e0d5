//! Finds in LLVM's IR the lines of Rust behind a broken rule.
//!
//! The PTX cannot tell: its `.loc` names only the innermost inlined function, which for a panic is
//! always in `core`. The IR that it is made from has the whole chain, through `inlinedAt`.

use crate::files;
use crate::ptx::Rule;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, iter};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub file: PathBuf,
    /// Zero if the optimiser merged code from several lines.
    pub number: u32,
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.file.display(), self.number)
    }
}

/// A line, and the calls through which it was inlined, innermost first.
pub type Stack = Vec<Line>;

pub struct Ir<'a> {
    /// Each function's lines, by its name.
    bodies: HashMap<&'a str, Vec<&'a str>>,
    /// Metadata, by a name such as `!12`.
    nodes: HashMap<&'a str, &'a str>,
}

impl<'a> Ir<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (mut bodies, mut nodes) = (HashMap::new(), HashMap::new());
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if line.starts_with('!') {
                nodes.extend(line.split_once(" = "));
            } else if let Some(name) = line.strip_prefix("define ").and_then(function_name) {
                bodies.insert(name, lines.by_ref().take_while(|line| *line != "}").collect());
            }
        }
        Self { bodies, nodes }
    }

    /// Where `kernel` breaks `rule`, as far as the IR shows.
    pub fn causes(&self, kernel: &str, rule: Rule) -> Vec<Stack> {
        let body = self.bodies.get(kernel).map_or(&[][..], Vec::as_slice);
        let steps = match rule {
            Rule::Call => body.iter().copied().filter(|step| is_real_call(step)).collect(),
            Rule::LocalMemory => local_accesses(body),
            Rule::Trap => self.traps(body),
            Rule::Contraction => Vec::new(),
        };
        // Unrolled copies of a step share a location.
        let locations: HashSet<_> = steps.into_iter().filter_map(location).collect();
        let known = |node| self.stack(node).filter(|line| line.number != 0).collect();
        locations.into_iter().map(known).collect()
    }

    /// Each trap. For one that stands for several panics, the branches that lead to it.
    fn traps(&self, body: &[&'a str]) -> Vec<&'a str> {
        let mut steps = Vec::new();
        let mut block = String::new();
        for &step in body {
            if let Some((label, _)) = step.split_once(':').filter(|_| !step.starts_with([' ', ';']))
            {
                block = format!("%{label}");
            } else if step.contains("@llvm.trap(") {
                let is_exact = |node| self.stack(node).all(|line| line.number != 0);
                if location(step).is_some_and(is_exact) {
                    steps.push(step);
                } else {
                    let leads_here = |step: &&str| values(step).any(|value| value == block);
                    steps.extend(body.iter().copied().filter(leads_here));
                }
            }
        }
        steps
    }

    fn stack(&self, location: &'a str) -> impl Iterator<Item = Line> {
        iter::successors(Some(location), |node| self.field(node, "inlinedAt")).filter_map(|node| {
            let file = self.field(self.field(node, "scope")?, "file")?;
            let path =
                Path::new(self.field(file, "directory")?).join(self.field(file, "filename")?);
            Some(Line {
                file: files::canonical(path),
                number: self.field(node, "line")?.parse().ok()?,
            })
        })
    }

    /// A field of a node such as `!DILocation(line: 5, scope: !17)`, without quotes.
    fn field(&self, node: &str, name: &str) -> Option<&'a str> {
        let (_, rest) = self.nodes.get(node)?.split_once(&format!("{name}: "))?;
        match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => rest.split([',', ')']).next(),
        }
    }
}

fn function_name(signature: &str) -> Option<&str> {
    Some(signature.split_once('@')?.1.split_once('(')?.0.trim_matches('"'))
}

fn location(step: &str) -> Option<&str> {
    step.rsplit_once("!dbg ")?.1.split(',').next()
}

/// The registers and labels that a step names, each with its `%`.
fn values(step: &str) -> impl Iterator<Item = &str> {
    step.match_indices('%').filter_map(|(start, _)| {
        let rest = &step[start..];
        match rest.strip_prefix("%\"") {
            Some(quoted) => Some(&rest[..quoted.find('"')? + 3]),
            None => rest.split([' ', ',', ')', ']']).next(),
        }
    })
}

fn is_real_call(step: &str) -> bool {
    step.contains(" call ") && !step.contains("@llvm.") && !step.contains(" asm ")
}

/// The steps that reach a stack variable at an offset known only at run time, which is what keeps
/// it out of registers. If none does, the first step that uses a stack variable at all.
fn local_accesses<'a>(body: &[&'a str]) -> Vec<&'a str> {
    let derivation = |step: &'a str| {
        let (pointer, operation) = step.trim_start().split_once(" = ")?;
        let opcode = operation.split(' ').next()?;
        let derives = ["alloca", "getelementptr", "addrspacecast", "phi", "select"];
        derives.contains(&opcode).then_some((pointer, opcode, operation))
    };
    // For each pointer into a stack variable, whether its offset varies.
    let mut varies = HashMap::new();
    let mut changed = true;
    // A loop's `phi` names pointers that are defined further down.
    while changed {
        changed = false;
        for (pointer, opcode, operation) in body.iter().copied().filter_map(derivation) {
            let base = values(operation).filter_map(|value| varies.get(value).copied()).max();
            let state = match (opcode, base) {
                ("alloca", _) => false,
                (_, None) => continue,
                ("phi" | "select", _) => true,
                // The indices follow the base, and a named type may come before it.
                (_, Some(base)) => {
                    base || values(operation).last().is_some_and(|it| !varies.contains_key(it))
                }
            };
            changed |= varies.insert(pointer, state) != Some(state);
        }
    }
    let uses = (body.iter().copied())
        .filter(|step| derivation(step).is_none() && !step.contains("@llvm.lifetime."))
        .filter(|step| location(step).is_some())
        .filter(|step| values(step).any(|value| varies.contains_key(value)));
    let (indexed, fixed): (Vec<_>, Vec<_>) =
        uses.partition(|step| values(step).any(|value| varies.get(value) == Some(&true)));
    if indexed.is_empty() { fixed.into_iter().take(1).collect() } else { indexed }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers of the lines that cause a fault, where location `!1N` is line N.
    fn causes(body: &str, rule: Rule) -> Vec<Vec<u32>> {
        let mut text =
            format!("define ptx_kernel void @k(ptr %x) !dbg !2 {{\nstart:\n{body}\n}}\n");
        text += "!1 = !DIFile(filename: \"src/lib.rs\", directory: \"/crate\")\n\
                 !2 = distinct !DISubprogram(name: \"k\", scope: !3, file: !1, line: 1)\n\
                 !20 = !DILocation(line: 62, column: 9, scope: !2, inlinedAt: !13)\n";
        text.extend(
            (0..5).map(|line| format!("!1{line} = !DILocation(line: {line}, scope: !2)\n")),
        );
        let mut stacks = Ir::parse(&text).causes("k", rule);
        stacks.sort();
        assert!(stacks.iter().flatten().all(|line| line.file == Path::new("/crate/src/lib.rs")));
        stacks.iter().map(|stack| stack.iter().map(|line| line.number).collect()).collect()
    }

    #[test]
    fn a_trap_gives_its_callers() {
        assert_eq!(causes("  tail call void @llvm.trap(), !dbg !20", Rule::Trap), [[62, 3]]);
    }

    #[test]
    fn a_merged_trap_gives_the_branches_to_it() {
        let body = "  br i1 %a, label %panic, label %b, !dbg !11\n\
                    b:\n  br i1 %c, label %panic1, label %panic, !dbg !12\n\
                    panic1:\n  br label %b, !dbg !13\n\
                    panic:\n  call void @llvm.trap(), !dbg !10";
        assert_eq!(causes(body, Rule::Trap), [[1], [2]]);
    }

    #[test]
    fn local_memory_is_blamed_on_the_varying_access() {
        let fixed = "  %t = alloca [64 x i8], align 4\n  \
                     %f = getelementptr inbounds i8, ptr %t, i64 12\n  \
                     store float 0.0, ptr %f, !dbg !11\n  \
                     %g = getelementptr float, ptr %x, i64 %i\n  \
                     store float 0.0, ptr %g, !dbg !12\n";
        assert_eq!(causes(fixed, Rule::LocalMemory), [[1]]);
        for pointer in ["getelementptr float, ptr %t, i64 %i", "phi ptr [ %t, %a ], [ %n, %b ]"] {
            let body = format!("{fixed}  %p = {pointer}\n  %v = load float, ptr %p, !dbg !14");
            assert_eq!(causes(&body, Rule::LocalMemory), [[4]], "{pointer}");
        }
    }
}
