//! A route together with its OpenAPI description, which is derived from its handler's types.

use actix_web::http::Method;
use actix_web::web::{self, Json};
use actix_web::{FromRequest, Handler, HttpResponse, Responder, Route};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::error::Result;

type Describe<T> = fn(&mut SchemaGenerator) -> T;

pub(super) struct Operation {
    pub route: Route,
    method: Method,
    summary: &'static str,
    query: Option<Describe<Schema>>,
    body: Option<Describe<Schema>>,
    answer: Describe<Value>,
}

/// What a handler returns.
pub(super) trait Response: Responder + 'static {
    /// Describes the response as an OpenAPI `content` object.
    fn content(generator: &mut SchemaGenerator) -> Value;
}

impl<T: JsonSchema + serde::Serialize + 'static> Response for Result<Json<T>> {
    fn content(generator: &mut SchemaGenerator) -> Value {
        in_json(&generator.subschema_for::<T>())
    }
}

impl Response for Result<HttpResponse> {
    fn content(_: &mut SchemaGenerator) -> Value {
        json!({ "application/octet-stream": {} })
    }
}

fn in_json(schema: &impl serde::Serialize) -> Value {
    json!({ "application/json": { "schema": schema } })
}

macro_rules! methods {
    ($($name:ident: $method:ident),*) => {$(
        pub(super) fn $name<H: Handler<A, Output: Response>, A: FromRequest + 'static>(handler: H, summary: &'static str) -> Operation {
            let route = web::method(Method::$method).to(handler);
            Operation { route, method: Method::$method, summary, query: None, body: None, answer: H::Output::content }
        }
    )*};
}
methods!(get: GET, post: POST, put: PUT, patch: PATCH, delete: DELETE);

impl Operation {
    pub(super) fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    pub(super) fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    fn describe(&self, path: &str, generator: &mut SchemaGenerator) -> Value {
        let in_path = path.split(['{', '}']).skip(1).step_by(2);
        let mut parameters: Vec<Value> =
            in_path.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } })).collect();
        let query = self.query.map(|query| query(generator).to_value()).unwrap_or_default();
        let in_query = query["properties"].as_object().into_iter().flatten();
        parameters.extend(
            in_query.map(|(name, schema)| json!({ "name": name, "in": "query", "schema": schema })),
        );
        let error = json!({ "type": "object", "properties": { "code": { "type": "string" }, "message": { "type": "string" } } });
        let errors = json!({ "type": "object", "properties": { "errors": { "type": "array", "items": error } } });
        let mut described = json!({
            "summary": self.summary,
            "parameters": parameters,
            "responses": {
                "200": { "description": "Done", "content": (self.answer)(generator) },
                "default": { "description": "Refused, or failed", "content": in_json(&errors) },
            },
        });
        if let Some(body) = self.body {
            described["requestBody"] = json!({ "content": in_json(&body(generator)) });
        }
        described
    }
}

pub(super) fn openapi(table: &[(&str, Vec<Operation>)]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut generator, mut paths) = (settings.into_generator(), json!({}));
    for (path, operations) in table {
        let path = format!("/api/v1{}", path.replace(":.+", ""));
        for operation in operations {
            paths[&path][operation.method.as_str().to_lowercase()] =
                operation.describe(&path, &mut generator);
        }
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "mcpdepot", "version": env!("CARGO_PKG_VERSION") },
        "security": [{}, { "token": [] }],
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}
