//! What no kernel's PTX may contain.

use super::{Instruction, Kernel};

/// Something that compiles, but makes a kernel slow, fatal or different from the emulator's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// A call that was not inlined.
    Call,
    /// A value that lives in local memory instead of registers.
    LocalMemory,
    /// A panic, which on a GPU destroys the whole context and gives no message.
    Trap,
    /// A float `add`, `sub` or `mul` with no rounding mode, which ptxas may fuse with another.
    Contraction,
}

impl Rule {
    fn is_broken_by(self, step: &Instruction) -> bool {
        match self {
            Self::Call => step.is(&["call"]),
            Self::LocalMemory => step.has("local"),
            Self::Trap => step.is(&["trap"]),
            Self::Contraction => {
                step.is(&["add", "sub", "mul"])
                    && step.is_float()
                    && !["rn", "rz", "rm", "rp"].iter().any(|mode| step.has(mode))
            }
        }
    }

    pub(crate) fn fault(self) -> &'static str {
        match self {
            Self::Call => "a call is not inlined",
            Self::LocalMemory => "a value is kept in local memory, which is as slow as global",
            Self::Trap => "a panic is possible, which on a GPU is a trap",
            Self::Contraction => "float arithmetic names no rounding mode, so ptxas may fuse it",
        }
    }

    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::Call => {
                "remove `#[inline(never)]`, recursion and function pointers, and avoid what needs \
                 a run-time library, such as 128-bit division"
            }
            Self::LocalMemory => {
                "an array stays in registers only if every index is a constant: do not index it \
                 by a run-time value, and give each loop over it a constant length so that it \
                 unrolls"
            }
            Self::Trap => {
                "index with `get` or bound the index with `min`, divide by a `NonZero`, and \
                 assert with `debug_assert!`, which is compiled for the emulator only"
            }
            Self::Contraction => {
                "write `.rn` in the instruction, or name the module in `Build::allow_contraction`"
            }
        }
    }
}

/// A broken rule, and the first statement that breaks it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What is wrong.
    pub rule: Rule,
    /// The line of the PTX, counted from 1.
    pub line_number: usize,
    /// The statement as written.
    pub statement: String,
}

/// Checks one kernel's tidied PTX. There is at most one finding for each rule, since unrolling
/// repeats every fault.
pub fn check(name: &str, text: &str) -> Vec<Finding> {
    let kernel = Kernel::parse(name, text);
    let find = |rule: Rule| {
        let first = kernel.instructions.iter().find(|step| rule.is_broken_by(step))?;
        Some(Finding { rule, line_number: first.line_number, statement: first.text.into() })
    };
    let rules = [Rule::Call, Rule::LocalMemory, Rule::Trap, Rule::Contraction];
    rules.into_iter().filter_map(find).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn broken(statement: &str) -> Vec<(Rule, usize)> {
        let text = format!(".visible .entry local_trap()\n{{\n{statement}\n{statement}\nret;\n}}");
        check("local_trap", &text).iter().map(|found| (found.rule, found.line_number)).collect()
    }

    #[test]
    fn each_fault_is_found_once() {
        for (statement, rule) in [
            ("call.uni (retval0),helper,(param0);", Rule::Call),
            (".local .align 4 .b8 __local_depot0[64];", Rule::LocalMemory),
            ("st.local.b32 [%rd1],%r1;", Rule::LocalMemory),
            ("trap; exit;", Rule::Trap),
            ("@%p1 trap;", Rule::Trap),
            ("add.f32 %r1,%r2,%r3;", Rule::Contraction),
            ("{ .reg .b32 t; mul.f16x2 t,%r2,%r3; }", Rule::Contraction),
        ] {
            assert_eq!(broken(statement), [(rule, 3)], "{statement}");
        }
    }

    #[test]
    fn rounded_integer_and_atomic_arithmetic_pass() {
        for opcode in ["add.rn.f32", "mul.rz.f32", "fma.rn.f32", "add.s32", "atom.global.add.f32"] {
            assert_eq!(broken(&format!("{opcode} %r1,%r2,%r3;")), [], "{opcode}");
        }
    }
}
