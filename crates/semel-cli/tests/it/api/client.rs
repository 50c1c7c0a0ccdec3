//! The holder of an API key.

use http::Method;
use serde_json::{Value, json};

use crate::support::{Answer, Node, Request};

#[derive(Clone, Debug)]
pub struct Client {
    origin: String,
    token: String,
    workspace: Option<String>,
}

/// The `id` of something that the API gave.
#[track_caller]
pub fn id(resource: &Value) -> String {
    resource["id"].as_str().unwrap().to_owned()
}

/// Asserts a validation error that names `param`.
#[track_caller]
pub fn assert_invalid(answer: &Answer, param: &str) {
    answer.expect_error(422, "E01001");
    assert_eq!(answer.json()["error"]["details"][0]["param"], param, "{answer:?}");
}

impl Client {
    pub fn admin(node: &Node) -> Self {
        Self { origin: node.url(""), token: Node::ADMIN_KEY.into(), workspace: None }
    }

    /// The same key, sent to another node.
    pub fn at(&self, node: &Node) -> Self {
        Self { origin: node.url(""), ..self.clone() }
    }

    /// The same key, with `X-Workspace-Id`.
    pub fn within(&self, workspace: &str) -> Self {
        Self { workspace: Some(workspace.into()), ..self.clone() }
    }

    /// The holder of a key that has just been made.
    pub fn holding(&self, key: &Value) -> Self {
        Self { origin: self.origin.clone(), token: key["token"].as_str().unwrap().into(), workspace: None }
    }

    pub fn request(&self, method: Method, path: &str) -> Request {
        let request = Request::new(method, &format!("{}{path}", self.origin)).bearer(&self.token);
        self.workspace.iter().fold(request, |request, workspace| request.header("x-workspace-id", workspace))
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.request(Method::GET, path).send().await
    }

    pub async fn read(&self, path: &str) -> Value {
        self.get(path).await.expect(200)
    }

    /// One field of each row of a list.
    pub async fn column(&self, path: &str, field: &str) -> Vec<Value> {
        crate::inbox::rig::each(&self.read(path).await["data"], field)
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        self.request(Method::POST, path).json(&body).send().await
    }

    pub async fn post_keyed(&self, path: &str, key: &str, body: &Value) -> Answer {
        self.request(Method::POST, path).key(key).json(body).send().await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Answer {
        self.request(Method::PATCH, path).json(&body).send().await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        self.request(Method::DELETE, path).send().await
    }

    /// Makes an account or a key from `fields` and a name.
    pub async fn make(&self, collection: &str, mut fields: Value) -> Value {
        fields["name"] = "made".into();
        self.post(&format!("/v1/{collection}"), fields).await.expect(201)
    }

    /// The id of a new organization, workspace or staff account.
    pub async fn new_account(&self, collection: &str) -> String {
        id(&self.make(collection, json!({})).await)
    }

    pub async fn new_key(&self, fields: Value) -> Self {
        self.holding(&self.make("api-keys", fields).await)
    }
}
