//! Reading `semel.toml`.

mod accepted;
mod refused;

use semel_server::Config;
use semel_server::config::ConfigError;

/// Two lines, so that what follows is on line 3.
const GATEWAY: &str = "[[gateway]]\nupstream = 'http://127.0.0.1:3000'\n";
/// Four lines, which lack only `secrets`.
const SOURCE: &str =
    "[[source]]\nname = 'shop'\nprovider = 'bird'\nforward = 'http://127.0.0.1:3000/hooks'\n";

fn parse(text: &str) -> Result<Config, ConfigError> {
    Config::parse(text, "semel.toml", &|name| {
        let value = match name {
            "PORT" => "9000",
            "SECRET" => "whsec_c2VjcmV0\n",
            "NESTED" => "${PORT}",
            "EMPTY" => "",
            _ => return None,
        };
        Some(value.into())
    })
}

/// Everything that was read from `text`, in a form that can be compared.
#[track_caller]
fn meaning(text: &str) -> String {
    format!("{:?}", parse(text).unwrap())
}
