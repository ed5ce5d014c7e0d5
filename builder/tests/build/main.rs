//! Runs the builder from the build scripts of tiny crates.

mod fixture;

use fixture::{Fixture, kernel};
use std::fs;

const NO_RUST_SOURCE: (&str, &str) = ("__CARGO_TESTS_ONLY_SRC_ROOT", "absent");
/// Makes compiling the module `b` fail, without making it stale.
const FORBID_B: (&str, &str) = ("FORBID_B", "");
const SKIP: (&str, &str) = ("WIDEROW_PTX", "skip");
const CHECK: (&str, &str) = ("WIDEROW_PTX", "check");
const REFRESH: (&str, &str) = ("WIDEROW_PTX", "refresh");

/// A crate that compiles itself. `lines` start at line 2 of its library.
fn own_crate(name: &str, lines: &[&str]) -> Fixture {
    let fixture = Fixture::new(name, r#"new(".").embed()"#);
    let library = format!("#![no_std] use widerow_engine as _;\n{}", lines.concat());
    fixture.write("src/lib.rs", &library);
    fixture
}

/// A package that ships the modules `a` and `b` of a crate beside it.
fn shipping_crate(name: &str) -> Fixture {
    let build = r#"new("kernels").modules(["a", "b"]).shipped("ptx")
        .env("NUMBER", "7").env_with("LAZY", || "8").embed()"#;
    let fixture = Fixture::new(name, build);
    let manifest = fixture.read("Cargo.toml");
    fixture.write("Cargo.toml", &manifest.replace("[workspace]", "[workspace]\nmembers = ['k*']"));
    let manifest = "[package]\nname = 'kernels'\nedition = '2024'\n[features]\na = []\nb = []\n\
                    [dependencies]\nwiderow-engine.path = '../engine'";
    fixture.write("kernels/Cargo.toml", manifest);
    let library = "#![no_std] use widerow_engine as _;\n\
                   const _: (&str, &str) = (env!(\"NUMBER\"), env!(\"LAZY\"));\n\
                   #[cfg(feature = \"a\")] mod a;\n#[cfg(feature = \"b\")] mod b;";
    fixture.write("kernels/src/lib.rs", library);
    fixture.write("kernels/src/a.rs", &kernel("first", "*x = n"));
    let guard = r#"const _: () = assert!(option_env!("FORBID_B").is_none(), "b was compiled");"#;
    let second = kernel("second", "*x = n");
    fixture.write("kernels/src/b.rs", &format!("{guard} #[cfg(sm_90)] {second}"));
    assert_eq!(fixture.table(&[REFRESH]), SHIPPED);
    fixture
}

const SHIPPED: &str = "a 80 first\nb 90 second\n";

/// Moves a fixture, as a user's checkout is elsewhere, and so has no earlier build.
fn checkout(of: &Fixture, name: &str) -> Fixture {
    let copy = Fixture::new(name, "");
    let manifest = copy.read("Cargo.toml");
    for entry in ["build.rs", "kernels", "ptx"] {
        fs::rename(of.path(entry), copy.path(entry)).unwrap();
    }
    copy.write("Cargo.toml", &manifest.replace("[workspace]", "[workspace]\nmembers = ['k*']"));
    copy
}

#[test]
#[ignore = "needs rust-src"]
fn a_crate_embeds_its_own_kernels_and_is_then_fresh() {
    let large = "#[cold] pub fn large(x: &mut [u32; 64]) {\
                 for i in 1..64 { x[i] ^= x[i - 1].wrapping_mul(x[i]) >> 3 } }\n";
    let body = "let mut t = *x.cast(); large(&mut t); if n > 3 { large(&mut t) } *x.cast() = t";
    let fixture = own_crate(
        "good",
        &[large, &kernel("same", body), &kernel("differs", "*x = n + widerow_engine::TARGET")],
    );
    fixture.cargo("clippy", &[]).unwrap();
    assert_eq!(fixture.table(&[NO_RUST_SOURCE]), "good 80 differs,same\ngood 90 differs\n");
    fixture.write("notes.txt", "no source");
    let [_, log] = fixture.cargo("build", &[]).unwrap();
    assert!(!log.contains("Compiling"), "{log}");

    // A dependency's edit counts too.
    fixture.write("engine/src/lib.rs", &fixture.read("engine/src/lib.rs").replace("9090", "8080"));
    assert_eq!(fixture.table(&[]), "good 80 differs,same\n");
}

#[test]
#[ignore = "needs rust-src"]
fn shipped_modules_serve_until_their_own_source_changes() {
    let fixture = checkout(&shipping_crate("author"), "user");
    fixture.write("kernels/src/a.rs", &fixture.read("kernels/src/a.rs").replace('\n', "\r\n"));
    assert_eq!(fixture.table(&[NO_RUST_SOURCE]), SHIPPED);

    fixture.write("kernels/src/a.rs", &kernel("edited", "*x = n"));
    let errors = fixture.errors(&[NO_RUST_SOURCE]);
    assert!(matches!(&errors[..], [line] if line.ends_with("add rust-src`")), "{errors:?}");
    assert_eq!(fixture.table(&[SKIP, NO_RUST_SOURCE]), "b 90 second\n");
    assert_eq!(fixture.table(&[FORBID_B]), "a 80 edited\nb 90 second\n");

    fs::remove_dir_all(fixture.path("kernels")).unwrap();
    fixture.write("Cargo.toml", &fixture.read("Cargo.toml").replace("'k*'", ""));
    assert_eq!(fixture.table(&[NO_RUST_SOURCE]), SHIPPED);
    fs::remove_file(fixture.path("ptx/sm_90/b.ptx.gz")).unwrap();
    assert!(fixture.errors(&[])[0].ends_with("`b` in ptx/ is missing or damaged"));
}

#[test]
#[ignore = "needs rust-src"]
fn check_rejects_what_refresh_then_rewrites() {
    let fixture = shipping_crate("maintainer");
    let stamp = fixture.read("ptx/a.sha256");
    let subjects: Vec<_> = stamp.lines().map(|line| &line[66..]).collect();
    let engine = ["../engine/Cargo.toml", "../engine/src/lib.rs"];
    let own = ["Cargo.toml", "src/a.rs", "src/lib.rs", "<ptx sm_80>", "<settings>"];
    assert_eq!(subjects, [&engine[..], &own].concat());
    assert!(fixture.errors(&[CHECK, FORBID_B]).concat().contains("b was compiled"));
    assert_eq!(fixture.table(&[CHECK]), SHIPPED);

    let written = || fixture.path("ptx/sm_90/b.ptx.gz").metadata().unwrap().modified().unwrap();
    let before = written();
    fixture.write("kernels/src/a.rs", &kernel("first", "*x = n + 1"));
    let errors = fixture.errors(&[CHECK]);
    assert!(errors[0].starts_with("ptx/ does not match the kernels of a: "), "{errors:?}");
    assert_eq!(fixture.read("ptx/a.sha256"), stamp);
    fixture.table(&[REFRESH]);
    assert_ne!(fixture.read("ptx/a.sha256"), stamp);
    assert_eq!(written(), before);
    assert_eq!(fixture.table(&[CHECK]), SHIPPED);
}

#[test]
#[ignore = "needs rust-src"]
fn each_fault_names_its_line_once() {
    let fixture = own_crate(
        "faulty",
        &[
            "pub fn pick(x: &[u32; 4], n: u32) -> u32 { x[n as usize] }\n",
            &kernel("one", "*x = pick(&*x.cast(), n)"),
            &kernel("two", "*x = pick(&*x.cast(), n) + 1"),
            &kernel("quotient", "*x = widerow_engine::divide(*x, n)"),
            "pub fn spill(mut tile: [u32; 16], n: u32) -> u32 { tile[3] += 1;\n",
            "    tile[n as usize % 16] = 2;\n",
            "    tile.iter().sum() }\n",
            &kernel("indexed", "*x = spill(*x.cast(), n)"),
            "#[inline(never)] pub fn apart(x: &mut u32) { *x += 3 }\n",
            &kernel("caller", "apart(&mut *x)"),
            &kernel("asserted", "debug_assert!(n > 0); *x = n"),
        ],
    );
    let root = format!("{}/", fixture.path("").canonicalize().unwrap().display());
    let report = fixture.errors(&[]).join("\n").replace(&root, "");
    let places = report.lines().filter_map(|line| line.strip_prefix("src/lib.rs:"));
    let places: Vec<_> = places.map(|place| place.split(" is ").next().unwrap()).collect();
    assert_eq!(places, ["11: a call", "7: a value", "2: a panic", "5: a panic"], "{report}");
    for part in ["inlined from engine/src/lib.rs:4", "`one` and 1 more", "`NonZero`", "unrolls"] {
        assert_eq!(report.matches(part).count(), 1, "{part} in {report}");
    }
}

#[test]
#[ignore = "needs rust-src"]
fn rustc_is_quoted_when_only_the_gpu_build_fails() {
    let report = own_crate("mistyped", &[&kernel("k", "*x = 1.5")]).errors(&[]).join("\n");
    assert!(report.contains("error[E0308]: mismatched types\n --> src/lib.rs:2:"), "{report}");
}
