//! One run of a command: its client, its key, and how answers are shown.

use std::cell::Cell;
use std::io::IsTerminal;

use semel_client::{Call, Client, Error, Response};
use serde_json::Value;

use super::failure::{Exit, Failure, Outcome};
use super::options::Options;
use super::output::{self, Columns, note};

/// How many of the things that it would change a dry run lists.
const DRY_RUN_SHOWN: usize = 100;

pub struct Session {
    pub client: Client,
    pub options: Options,
    /// The run's idempotency key.
    pub key: String,
    pub tables: bool,
    why_no_api_key: Option<String>,
    /// The key of the write that was sent last.
    sent: Cell<Option<String>>,
}

impl Session {
    pub fn new(options: Options) -> Outcome<Self> {
        let api_key = options.api_key();
        Ok(Self {
            client: options.client(api_key.as_deref().ok())?,
            key: options.idempotency_key.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
            tables: options.table || (!options.json && std::io::stdout().is_terminal()),
            why_no_api_key: api_key.err(),
            sent: Cell::default(),
            options,
        })
    }

    /// Sends a call. A write gets the run's key.
    pub async fn send<T>(&self, call: Call<T>) -> Outcome<Response> {
        self.try_send(call, &self.key).await.map_err(|error| self.explain(&error))
    }

    /// Sends one of a bulk action's writes. Its key follows from the run's, so that a second run
    /// with that key repeats none of them.
    pub async fn send_step<T>(&self, call: Call<T>, step: &str) -> Outcome<Response> {
        self.try_send(call, &format!("{}:{step}", self.key)).await.map_err(|error| self.explain(&error))
    }

    pub async fn try_send<T>(&self, mut call: Call<T>, key: &str) -> Result<Response, Error> {
        if call.is_write() {
            self.sent.set(Some(key.to_owned()));
            call = call.idempotency_key(key);
        }
        let answer = call.send_raw().await;
        if answer.as_ref().map_or_else(Error::response, Some).is_some_and(Response::is_replay) {
            note("This answer is a replay: the request had been accepted before, and did not run again.");
        }
        answer
    }

    pub async fn read<T>(&self, call: Call<T>) -> Outcome<Value> {
        output::parse(&self.send(call).await?)
    }

    /// Sends a call and prints its answer. `columns` are those of a list's table.
    pub async fn show<T>(&self, call: Call<T>, columns: Columns) -> Outcome {
        self.print(&self.send(call).await?, columns)
    }

    pub fn print(&self, response: &Response, columns: Columns) -> Outcome {
        match self.tables {
            true => output::print_tables(&output::parse(response)?, columns),
            false => output::print_body(&response.body),
        }
    }

    /// Prints a summary that is the command's own.
    pub fn print_value(&self, value: &Value, columns: Columns) -> Outcome {
        if self.tables {
            output::print_tables(value, columns)
        } else {
            output::print(format!("{value}\n").as_bytes())
        }
    }

    /// Visits every item of a list.
    pub async fn each<T>(
        &self,
        list: impl Fn() -> Call<T>,
        mut visit: impl AsyncFnMut(&Value) -> Outcome,
    ) -> Outcome {
        let mut cursor = None;
        loop {
            let page = self.read(list().query("limit", 100).filters([("starting_after", cursor)])).await?;
            for item in page["data"].as_array().into_iter().flatten() {
                visit(item).await?;
            }
            cursor = page["next_cursor"].as_str().map(str::to_owned);
            if cursor.is_none() {
                return Ok(());
            }
        }
    }

    /// Counts the items of a list that a bulk action would change, and prints the first of them.
    pub async fn dry_run<T>(
        &self,
        list: impl Fn() -> Call<T>,
        selects: impl Fn(&Value) -> bool,
        columns: Columns,
    ) -> Outcome {
        let (mut count, mut shown) = (0, Vec::new());
        self.each(list, async |item| {
            if selects(item) {
                count += 1;
                shown.extend((count <= DRY_RUN_SHOWN).then(|| item.clone()));
            }
            Ok(())
        })
        .await?;
        note(&format!("Dry run: {count} selected, and nothing was changed."));
        self.print_value(&serde_json::json!({ "count": count, "data": shown }), columns)
    }

    pub fn explain(&self, error: &Error) -> Failure {
        let mut failure = Failure::from(error);
        if let (Exit::Auth, Some(why)) = (failure.exit, &self.why_no_api_key) {
            failure = failure.advise(why);
        }
        match error.key() {
            Some(key) if failure.exit == Exit::GaveUp || error.outcome_unknown() => {
                self.with_key(failure, key)
            }
            _ => failure,
        }
    }

    pub fn interrupted(&self) -> Failure {
        let failure = Failure::new(Exit::Interrupted, "interrupted");
        self.sent.take().iter().fold(failure, |failure, key| self.with_key(failure, key))
    }

    fn with_key(&self, failure: Failure, key: &str) -> Failure {
        let flag = |name, value| format!(" --{name}={}", shlex::try_quote(value).unwrap_or_default());
        let place = [("server", &self.options.server), ("workspace", &self.options.workspace)];
        let place: String =
            place.iter().filter_map(|(name, value)| Some(flag(*name, value.as_deref()?))).collect();
        failure
            .advise(format!("Look up the outcome with: semel keys list{}{place}", flag("key", key)))
            .advise(format!(
                "To try again safely, repeat the command with{}",
                flag("idempotency-key", &self.key)
            ))
    }
}
