//! Each rule fires on a doctored copy of real PTX, and no other rule does.

use crate::rules::{self, Rule};
use host::measure::ptx::ALL;

const QUOTIENT: &str = "rcp.rn.f32 %r, %m;
neg.f32 %negated, %m;
mul.rn.f32 %q, %e, %r;
fma.rn.f32 %rem, %q, %negated, %e;
fma.rn.f32 %y, %rem, %r, %q;";

fn real(kernel: &str) -> &'static str {
    // With a space after each comma, an operand is easy to find.
    ALL.text(kernel, 90).expect("the kernel exists").replace(',', ", ").leak()
}

fn replaced(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "there is no `{from}` to replace");
    text.replacen(from, to, 1)
}

fn extended(kernel: &str, lines: &str) -> String {
    replaced(real(kernel), "ret;", &format!("{lines}\nret;"))
}

fn broken(name: &str, text: &str) -> Vec<Rule> {
    rules::check(name, text).into_iter().map(|(rule, _)| rule).collect()
}

#[track_caller]
fn assert_replacing_breaks(kernel: &str, from: &str, to: &str, expected: &[Rule]) {
    assert_eq!(broken(kernel, &replaced(real(kernel), from, to)), expected, "{from} to {to}");
}

#[track_caller]
fn assert_each_line_breaks(kernel: &str, lines: &[&str], rule: Rule) {
    for line in lines {
        assert_eq!(broken(kernel, &extended(kernel, line)), [rule], "{line}");
    }
}

#[test]
fn a_stray_fused_operation_is_contraction() {
    let lines = [
        "fma.rn.f32 %y, %a, %b, %c;",
        "@!%p1 mad.rn.f32 %y, %a, %b, %c;",
        "fma.rn.f16x2 %y, %a, %b, %c;",
        "{ .reg .b32 %y; fma.rn.f32 %y, %a, 0fBF317218, %c; }",
    ];
    assert_each_line_breaks("local1", &lines, Rule::Contraction);
}

#[test]
fn exp_is_known_by_its_constants() {
    for constant in ["0f3FB8AA3B", "0fBF317218", "0f3102E308", "0f33400000", "0f42800000"] {
        let expected = [Rule::Contraction, Rule::Approximation];
        assert_replacing_breaks("probe_exp", constant, "0f3F800000", &expected);
    }
}

#[test]
fn exp_is_known_by_its_dataflow() {
    let steps: Vec<_> = (real("probe_exp").lines())
        .filter(|line| line.starts_with("fma") || line.starts_with("ex2"))
        .collect();
    assert_eq!(steps.len(), 4);
    for step in steps {
        for operand in step.trim_end_matches(';').split(", ").skip(1) {
            let rewired = replaced(step, &format!(", {operand}"), ", %other");
            let expected = [Rule::Contraction, Rule::Approximation];
            assert_replacing_breaks("probe_exp", step, &rewired, &expected);
        }
    }
}

#[test]
fn only_rms_softmax_and_probes_may_refine_a_quotient() {
    for (name, permitted) in [("probe_exp", true), ("rms_softmax_copy", true), ("copy", false)] {
        let rules = broken(name, &extended("copy", QUOTIENT));
        assert_eq!(!rules.contains(&Rule::Contraction), permitted, "{name}");
    }
}

#[test]
fn a_quotient_may_commute_and_negate_either_factor() {
    let variant = "rcp.rn.f32 %r, %m;
mul.rn.f32 %q, %r, %e;
neg.f32 %negated, %q;
fma.rn.f32 %rem, %negated, %m, %e;
fma.rn.f32 %y, %r, %rem, %q;";
    assert_eq!(broken("probe_exp", &extended("probe_exp", variant)), []);
}

#[test]
fn a_quotient_of_any_other_shape_is_contraction() {
    for (from, to) in [
        ("rcp.rn.f32 %r, %m", "rcp.rn.f32 %r, %other"),
        ("rcp.rn", "sqrt.rn"),
        ("neg.f32", "abs.f32"),
        ("%q, %e, %r", "%q, %other, %r"),
        ("%q, %negated, %e", "%q, %m, %e"),
        ("%q, %negated, %e", "%other, %negated, %e"),
        ("%rem, %r, %q", "%rem, %other, %q"),
        ("%rem, %r, %q", "%rem, %r, %e"),
        ("\nfma.rn.f32 %y, %rem, %r, %q;", ""),
        ("neg.f32", "@%p1 mov.b32 %r, %other;\nneg.f32"),
    ] {
        assert_each_line_breaks("probe_exp", &[&replaced(QUOTIENT, from, to)], Rule::Contraction);
    }
}

#[test]
fn approximate_or_flushing_arithmetic_is_found() {
    for (from, to) in [
        ("div.rn", "div.approx"),
        ("div.rn", "div.full"),
        ("div.rn", "div.rz"),
        ("rcp.rn", "rcp.approx"),
        ("sqrt.rn", "sqrt.approx"),
        ("sqrt.rn", "rsqrt.approx"),
        ("add.rn", "add.rn.ftz"),
    ] {
        assert_replacing_breaks("nine_row_scale", from, to, &[Rule::Approximation]);
    }
    assert_each_line_breaks("local1", &["ex2.approx.ftz.f32 %y, %x;"], Rule::Approximation);
}

#[test]
fn a_cloned_or_lost_barrier_is_found() {
    let lines = [
        "bar.sync 0;",
        "barrier.sync.aligned 0;",
        "barrier.cluster.arrive.aligned;",
        "barrier.cluster.wait.aligned;",
        "atom.release.gpu.add.u32 %y, [%rd1], 1;",
    ];
    assert_each_line_breaks("row_retained", &lines, Rule::BarrierCount);
    assert_replacing_breaks("retained", "bar.sync 0;", "", &[Rule::BarrierCount]);
}

#[test]
fn a_kernel_without_expected_barriers_fails() {
    assert_eq!(broken("unlisted", real("copy")), [Rule::BarrierCount]);
}

#[test]
fn every_weakened_ordering_or_scope_is_found() {
    for (kernel, sites) in [("retained", 6), ("row_retained", 8)] {
        let orderings = [".release.gpu", ".acquire.gpu", ".acq_rel.gpu"];
        let ordered = |line: &&str| orderings.iter().any(|ordering| line.contains(ordering));
        let lines: Vec<_> = real(kernel).lines().filter(ordered).collect();
        assert_eq!(lines.len(), sites);
        for line in lines {
            let relaxed = line.replace("release", "relaxed").replace("acquire", "relaxed");
            for weaker in [relaxed.replace("acq_rel", "acquire"), line.replace(".gpu", ".cta")] {
                assert_replacing_breaks(kernel, line, &weaker, &[Rule::BarrierScope]);
            }
        }
    }
}

#[test]
fn narrow_loads_and_narrow_stores_are_found() {
    for access in ["ld", "st"] {
        let text = real("retained")
            .replace(&format!("{access}.global.v4"), &format!("{access}.global.v2"));
        assert_eq!(broken("retained", &text), [Rule::NarrowAccesses], "{access}");
    }
}

#[test]
fn window_kernels_keep_only_the_structural_rules() {
    let lines = "fma.rn.ftz.f32 %y, %a, %b, %c;";
    let rules =
        broken("window", &extended("nine_row_mass", &format!("{lines}\nbarrier.cluster.wait;")));
    assert_eq!(rules, [Rule::BarrierCount]);
}

#[test]
fn a_row_kernel_that_admits_before_its_wait_or_lacks_either_is_found() {
    let (wait, admit) = ("griddepcontrol.wait;", "griddepcontrol.launch_dependents;");
    let kernel = "softmax_bf16_held8";
    let swapped = replaced(&replaced(real(kernel), admit, ""), wait, &format!("{admit}\n{wait}"));
    assert_eq!(broken(kernel, &swapped), [Rule::EarlyAdmission]);
    for lost in [wait, admit] {
        assert_replacing_breaks(kernel, lost, "", &[Rule::EarlyAdmission]);
    }
}

#[test]
fn the_cheaper_exponential_is_not_for_the_protocols_arithmetic() {
    let lines = "mul.rn.f32 %power, %x, 0f3FB8AA3B;\nex2.approx.ftz.f32 %y, %power;";
    assert_eq!(broken("softmax_f32_held8", &extended("softmax_f32_held8", lines)), []);
    assert_each_line_breaks("rms_softmax_f32_held8", &[lines], Rule::Approximation);
}
