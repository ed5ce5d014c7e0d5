//! What a kernel's PTX must and must not contain, beyond what the builder refuses. The command's
//! tests hold its own kernels to the same rules.

mod barriers;
mod idioms;

use widerow::device::split;
use widerow::engine::{Compiled, Ptx};
use widerow::planner::Form;
use widerow_builder::ptx::{Instruction, Kernel};

/// Kernels that promise nothing about rounding or the width of their accesses.
const NOT_ROW_KERNELS: [&str; 1] = ["window"];
/// Kernels whose definition has `fma`. Their tests compare every bit with the CPU's.
const FUSED: [&str; 2] = ["sample_", "score_filtered_"];
/// Kernels that touch no matrix, or take one an element at a time.
const SCALAR: [&str; 7] = [
    "backward_column_sums",
    "backward_norm_general_",
    "kl_merge_",
    "nine_row_",
    "probe_",
    "score_mean",
    "score_merge_",
];
/// Kernels that read a matrix and write only statistics.
const READ_ONLY: &[&str] = &[
    "kl_forward_",
    "local2_scan",
    "local3_mass",
    "local3_statistics",
    "nine_tile_",
    "score_forward_",
];
/// Kernels of training, which fuse and approximate on purpose, and answer to float64 for it.
const FREELY_ROUNDED: &[&str] = &["backward_", "kl_", "score_"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Contraction,
    Approximation,
    BarrierCount,
    BarrierScope,
    NarrowAccesses,
    EarlyAdmission,
}

/// A broken rule, and where.
pub type Finding = (Rule, String);

/// At most one finding for each rule, since unrolling repeats every fault.
pub fn check(name: &str, text: &str) -> Vec<Finding> {
    let kernel = Kernel::parse(name, text);
    let mut findings = barriers::check(&kernel);
    let mut forbid = |rule, forbidden: &dyn Fn(&Instruction) -> bool| {
        if let Some(first) = kernel.instructions.iter().find(|step| forbidden(step)) {
            findings.push((rule, format!("line {}: {}", first.line_number, first.text)));
        }
    };
    if !kernel.is_named(&NOT_ROW_KERNELS) {
        let permitted = idioms::permitted_lines(&kernel);
        let is_held = !kernel.is_named(FREELY_ROUNDED) || kernel.is_named(&FUSED);
        let ordinary = |step: &Instruction| is_held && !permitted.contains(&step.line_number);
        forbid(Rule::Contraction, &|step| {
            ordinary(step)
                && step.is_float()
                && step.is(&["fma", "mad"])
                && !kernel.is_named(&FUSED)
        });
        forbid(Rule::Approximation, &|step| ordinary(step) && approximates(step));
        findings.extend(narrow_accesses(&kernel));
    }
    if operation(name).is_some() && text.contains(".target sm_90") {
        findings.extend(early_admission(&kernel));
    }
    findings
}

/// Fails with a line for each finding in these modules.
#[track_caller]
pub fn assert_kept(modules: impl IntoIterator<Item = &'static Ptx>) {
    let (mut report, mut kernels) = (String::new(), 0);
    for module in modules {
        for (name, text) in split(module) {
            kernels += 1;
            for (rule, detail) in check(name, &text) {
                report += &format!("{name} for sm_{}: {rule:?}: {detail}\n", module.capability);
            }
        }
    }
    assert!(kernels > 0 && report.is_empty(), "of {kernels} kernels:\n{report}");
}

/// The operation and form of a row kernel.
pub fn operation(kernel: &str) -> Option<(&'static Compiled, Form)> {
    let form = |op: &Compiled| Some(op.entries.iter().find(|entry| entry.name == kernel)?.form);
    let mut all = widerow::OPERATIONS.into_iter().chain(widerow::training::kernels());
    all.find_map(|op| Some((op, form(op)?)))
}

/// The next kernel may read ahead of its own wait, so it must not start before the previous one ends.
fn early_admission(kernel: &Kernel) -> Option<Finding> {
    let controls = kernel.instructions.iter().filter(|step| step.is(&["griddepcontrol"]));
    let found: Vec<_> = controls.map(|step| step.opcode).collect();
    (found != ["griddepcontrol.wait", "griddepcontrol.launch_dependents"])
        .then(|| (Rule::EarlyAdmission, format!("found {found:?}")))
}

fn approximates(step: &Instruction) -> bool {
    step.has("approx")
        || step.has("ftz")
        || step.is_float() && step.is(&["div", "rcp", "sqrt"]) && !step.has("rn")
}

fn narrow_accesses(kernel: &Kernel) -> Option<Finding> {
    let lacks =
        |access| kernel.count(|step| step.is(&[access]) && moves_16_global_bytes(step)) == 0;
    let form = operation(kernel.name).map(|(_, form)| form);
    let missing = if kernel.is_named(&SCALAR) || matches!(form, Some(Form::Scalar | Form::Adjusted))
    {
        None
    } else if form == Some(Form::Ordered) {
        (kernel.count(|step| step.is(&["cp"]) && step.has("global")) == 0).then_some("copy")
    } else if lacks("ld") {
        Some("load")
    } else {
        (lacks("st") && !kernel.is_named(READ_ONLY)).then_some("store")
    };
    missing.map(|access| (Rule::NarrowAccesses, format!("no 16-byte global {access}")))
}

fn moves_16_global_bytes(step: &Instruction) -> bool {
    step.has("global")
        && (step.has("v4") && step.opcode.ends_with("32")
            || step.has("v2") && step.opcode.ends_with("64"))
}
