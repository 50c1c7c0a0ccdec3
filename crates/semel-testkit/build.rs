//! Decides whether the PostgreSQL half of each test runs, or is reported as left out.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(with_postgres)");
    // Under CI the tests run even without a URL, and so fail.
    for name in ["SEMEL_TEST_POSTGRES", "CI"] {
        println!("cargo::rerun-if-env-changed={name}");
        if std::env::var(name).is_ok_and(|value| !matches!(value.trim(), "" | "false" | "0")) {
            println!("cargo::rustc-cfg=with_postgres");
        }
    }
}
