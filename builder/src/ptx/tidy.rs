//! Makes a kernel's text small, and independent of the other kernels in its module.

use super::{ENTRY, entries, header};
use std::collections::HashSet;

/// Part of every stamp. Raise it when tidying gives other text, or the checks reject more.
pub const VERSION: u32 = 1;

/// Starts a comment in a kernel's body that stands for a directive of its header.
const DIRECTIVE: &str = "// directive ";

/// Tidies each target's module, the baseline first. A later target keeps only the kernels that
/// differ from an earlier one's, because the driver compiles PTX for any later card too.
pub fn modules(compiled: &[impl AsRef<str>]) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut tidy_module = |module: &str| {
        let mut tidied = tidy(header(module));
        for (_, entry) in entries(module) {
            let entry = format!("{ENTRY}{}", tidy(entry));
            if seen.insert(entry.clone()) {
                tidied += &entry;
            }
        }
        tidied
    };
    compiled.iter().map(|module| tidy_module(module.as_ref())).collect()
}

/// Drops comments and padding, and the function's number from its labels, and hoists directives.
fn tidy(text: &str) -> String {
    let directives: String = (text.lines())
        .filter_map(|line| Some(format!("{}\n", line.trim().strip_prefix(DIRECTIVE)?)))
        .collect();
    let mut tidied = String::new();
    for line in text.lines() {
        let code = line.split("//").next().unwrap_or_default();
        let code = code.split_whitespace().collect::<Vec<_>>().join(" ").replace(", ", ",");
        match code.split_once("$L__BB").and_then(|(a, b)| Some((a, b.split_once('_')?.1))) {
            Some((before, block)) => tidied += &format!("{before}$L{block}\n"),
            None if code.is_empty() => {}
            None => tidied += &format!("{code}\n"),
        }
    }
    // `ldmatrix` and `stmatrix` are given shared addresses, which Rust's pointers cannot say.
    let tidied = tidied.replace(".m8n8.x4.b16 ", ".m8n8.x4.shared.b16 ");
    tidied.replacen("{\n", &format!("{directives}{{\n"), 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ptx::kernels;

    fn entry(name: &str, body: &str) -> String {
        format!("\t// .globl {name}\n.visible .entry {name}(\n)\n{{\n\t{body}\n\n}}\n")
    }

    #[test]
    fn a_kernel_is_the_header_and_its_tidied_entry() {
        let body = "// directive .maxnreg 64\n$L__BB7_2: // loop\n\t\
                    ldmatrix.sync.aligned.m8n8.x4.b16 \t{%r1, %r2}, [%rd1];\n\tbra \t$L__BB7_2;";
        let compiled = format!("//\n.target sm_80\n\n{}{}", entry("a", "ret;"), entry("b", body));
        let tidied = modules(&[compiled]);
        let expected = ".target sm_80\n.visible .entry b(\n)\n.maxnreg 64\n{\n$L2:\n\
                        ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r1,%r2},[%rd1];\nbra $L2;\n}\n";
        assert_eq!(kernels(&tidied[0]).nth(1), Some(("b", expected.into())));
    }

    #[test]
    fn a_later_target_keeps_only_what_differs() {
        let early = entry("same", "bra $L__BB0_1;") + &entry("other", "ret;");
        let late = entry("other", "exit;") + &entry("same", "bra $L__BB1_1;");
        let tidied = modules(&[early, late]);
        let names = |module| entries(module).map(|(name, _)| name).collect::<Vec<_>>();
        assert_eq!(names(&tidied[0]), ["same", "other"]);
        assert_eq!(names(&tidied[1]), ["other"]);
    }
}
