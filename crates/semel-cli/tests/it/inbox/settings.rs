//! The settings of a source, and the manual's examples of them.

use semel_core::Word;
use semel_core::inbox::providers::ProviderName;
use semel_server::Config;

use super::rig::source;
use super::sender::SECRET;

fn parse(text: &str) -> Result<Config, String> {
    let text = text.replace("HANDLER", "http://127.0.0.1:3000");
    Config::parse(&text, "semel.toml", &|_| Some(SECRET.into())).map_err(|error| error.to_string())
}

#[test]
fn the_manual_has_a_working_config_for_each_provider() {
    let page = include_str!("../../../../../docs/inbox.md");
    let blocks: Vec<_> =
        page.split("```toml").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    for block in &blocks {
        assert_eq!(parse(block).err(), None, "{block}");
    }
    for provider in ProviderName::ALL {
        let setting = format!("provider = \"{}\"", provider.word());
        assert!(blocks.iter().any(|block| block.contains(&setting)), "no example has {setting}");
    }
}

#[test]
fn an_unusable_secret_is_named_and_not_shown() {
    for (provider, secret) in
        [("bird", ""), ("bird", "whsec_"), ("svix", "whsec_hunter2!"), ("stripe", "whsec_"), ("github", " ")]
    {
        let error = parse(&source("main", provider).replace(SECRET, secret)).unwrap_err();
        assert!(error.contains("line 5: source[0].secrets[0]") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_setting_that_cannot_work_is_named() {
    let (bird, hmac) = (source("main", "bird"), source("main", "hmac"));
    for (config, key) in [
        (bird.replace(&format!("'{SECRET}'"), ""), "secrets"),
        (bird.replace(SECRET, &format!("whpk_{}=", "A".repeat(43))), "forward_secret"),
        (format!("{bird}signature_header = 'x-mac'"), "signature_header"),
        (format!("{bird}order = false\nstale = 'skip'"), "stale"),
        (format!("{bird}order = {{ entity = [] }}"), "order.entity"),
        (format!("{bird}order = {{ time = 'at' }}"), "order.time"),
        (format!("{bird}concurrency = 0"), "concurrency"),
        (format!("{bird}rate_limit = '0/s'"), "rate_limit"),
        (source("main", "standard-webhooks") + "stale = 'skip'", "order.entity"),
        (format!("{hmac}signature_header = 'x-mac'\nid_header = 'x-id'\nid_pointer = '/id'"), "id_pointer"),
        (hmac, "signature_header"),
    ] {
        let error = parse(&config).unwrap_err();
        assert!(error.contains(&format!("source[0].{key}:")), "{error}");
    }
}
