//! What a good file means.

use std::path::Path;
use std::time::Duration;

use semel_server::Config;
use semel_server::config::Size;

use super::{GATEWAY, SOURCE, meaning, parse};

const SAMPLE: &str = r#"listen = "localhost:9000"
[idempotency]
window = "90s"
[limits]
keyed_request = "2MiB"
[[gateway]]
upstream = "http://api.test/base"
on_unknown = "retry"
require_key = ["/payments/*"]
unknown_statuses = [502]
scope = { trusted_header = "x-tenant" }
[[source]]
name = "shop"
provider = "stripe"
secrets = ["whsec_abc"]
forward = "http://api.test/hooks"
"#;

#[test]
fn an_empty_file_means_the_defaults() {
    assert_eq!(meaning("# nothing\n"), format!("{:?}", Config::default()));
}

#[test]
fn the_manual_has_the_real_defaults() {
    let page = include_str!("../../../../../docs/configuration.md");
    let listing = page.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(meaning(listing), meaning(""));
}

#[test]
fn the_readme_has_a_file_that_works() {
    let page = include_str!("../../../../../README.md");
    let listing = page.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    Config::parse(listing, "README.md", &|_| Some("whsec_c2VjcmV0".into())).unwrap();
}

#[test]
fn the_upstream_flag_adds_the_default_gateway() {
    let mut config = Config::default();
    config.add_gateway("http://127.0.0.1:3000".parse().unwrap()).unwrap();
    let spelt_out = "name = 'default'\nlisten = '127.0.0.1:8471'\non_unknown = 'hold'\nerrors = 'bird'";
    assert_eq!(format!("{config:?}"), meaning(&format!("{GATEWAY}{spelt_out}")));
}

#[test]
fn editors_and_spelling_change_nothing() {
    let edits = [
        ("\n", "\r\n"),
        ("\n", " \t\n\n  "),
        ("listen", "\u{feff}listen"),
        ("= \"", "= \" "),
        ("\"\n", " \"\n"),
        ("90s", "1m 30S"),
        ("90s", "1.5 minutes"),
        ("2MiB", "2 mib"),
        ("\"2MiB\"", "2097152"),
        ("retry", "Retry"),
        ("stripe", "STRIPE"),
        ("x-tenant", "X-Tenant"),
        ("http://api.test", "HTTP://API.test"),
        ("localhost", "127.0.0.1"),
        ("[502]", "502"),
        ("[502]", "[\"502\"]"),
        ("[\"/payments/*\"]", "\"/payments/*\""),
        ("[[gateway]]", "[gateway]"),
    ];
    for (from, to) in edits {
        assert!(SAMPLE.contains(from), "{from:?}");
        assert_eq!(meaning(&SAMPLE.replace(from, to)), meaning(SAMPLE), "{from:?} as {to:?}");
    }
}

#[test]
fn durations_and_sizes_have_their_units() {
    let durations = [
        ("250ms", 250),
        ("250MS", 250),
        ("0.125s", 125),
        ("5m", 300_000),
        ("1.5h", 5_400_000),
        ("1h, 1m", 3_660_000),
        ("90d", 7_776_000_000),
    ];
    for (text, milliseconds) in durations {
        let drain = parse(&format!("drain = '{text}'")).unwrap().drain;
        assert_eq!(drain.0, Duration::from_millis(milliseconds), "{text}");
    }
    for (text, bytes) in [("512", 512), ("1KiB", 1024), ("1.5MiB", 3 << 19), ("20MB", 20_000_000)] {
        assert_eq!(text.parse::<Size>().unwrap().0, bytes, "{text}");
    }
}

#[test]
fn durations_do_not_depend_on_each_other() {
    parse("drain = '1ms'\n[idempotency]\nwindow = '1ms'\nlease = '1d'\nwait = '400d'").unwrap();
}

#[test]
fn variables_are_read_once_and_only_in_values() {
    assert_eq!(parse("listen = '127.0.0.1:${PORT}' # ${UNSET}").unwrap().listen.0.port(), 9000);
    parse(&format!("{SOURCE}secrets = ['${{SECRET}}']")).unwrap();
    for (text, folder) in
        [("${PORT}/${PORT}", "9000/9000"), ("$${PORT}", "${PORT}"), ("${NESTED}", "${PORT}")]
    {
        let database = parse(&format!("database = '{text}'")).unwrap().database;
        assert_eq!(database.0.folder(), Some(Path::new(folder)));
    }
}

#[test]
fn a_database_is_a_folder_or_a_postgres_url() {
    let is_folder = |text| parse(&format!("database = '{text}'")).unwrap().database.0.folder().is_some();
    for folder in ["data", "./a:b", "/var//lib/semel", r"C:\semel", "postgres-data", "/home/a@b/semel"] {
        assert!(is_folder(folder), "{folder}");
    }
    for url in ["postgres://db/semel", " postgresql://a:b@db/semel", "Postgres:///semel"] {
        assert!(!is_folder(url), "{url}");
    }
}

#[test]
fn debug_output_has_no_secrets() {
    let text = SAMPLE.replace("whsec_abc", "hunter2").replace("/hooks", "/hooks?token=hunter2");
    assert!(!meaning(&format!("database = 'postgres://a:hunter2@db/semel'\n{text}")).contains("hunter2"));
}
