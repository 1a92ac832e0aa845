//! An embedding model, which turns a text into a vector, so that texts with similar meanings get
//! similar vectors. It reads BERT models in the layout that Sentence Transformers uses.

use std::error::Error;
use std::path::Path;

use candle_core::{DType, Device, IndexOp, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};
use mcpdepot_manifests::Digest;
use serde_json::Value;
use tokenizers::{Encoding, Tokenizer, TruncationParams};

use super::Document;
use super::text::spaced;
use super::vectors::{Vector, Vectors, mean, unit};

pub(super) const POOLING_FILE: &str = "1_Pooling/config.json";
pub(super) const FILES: [&str; 4] =
    ["config.json", "tokenizer.json", "model.safetensors", POOLING_FILE];
/// Raise this when vectors are made in another way, so that the stored ones are made again.
const METHOD_VERSION: u32 = 1;
const MAX_TOKENS: usize = 128;
const BATCH: usize = 16;

/// Texts that have nothing in common, and texts that would fit any tool. The mean of their vectors
/// is what the model sees in everything. It is subtracted from each vector, so that unrelated texts
/// have a low similarity with any model, and so that a vague description does not match every query.
const NEUTRAL_TEXTS: [&str; 20] = [
    "The river froze in January",
    "She plays the cello",
    "Prices rose last year",
    "Cats sleep all day",
    "He missed the train",
    "Bake it until golden",
    "The court adjourned",
    "Our team lost again",
    "Stars are far away",
    "The baby is teething",
    "Paint the wall blue",
    "Rome fell long ago",
    "Get information",
    "Create an item",
    "List the results",
    "Search for data",
    "Update a record",
    "Delete an entry",
    "An MCP server that provides tools",
    "Returns the details of a request",
];

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub(crate) struct Model {
    /// Vectors can be compared only if they come from models with the same id.
    pub id: Digest,
    tokenizer: Tokenizer,
    bert: BertModel,
    /// Whether a text's vector is that of its first token. Otherwise it is the mean of them all.
    uses_first_token: bool,
    /// The mean of the vectors of [`NEUTRAL_TEXTS`].
    neutral: Vec<f32>,
}

impl Model {
    pub(crate) fn load(folder: &Path) -> Result<Self> {
        let [config, tokenizer, weights, pooling] =
            FILES.map(|file| fs_err::read(folder.join(file)));
        let (config, tokenizer, weights) = (config?, tokenizer?, weights?);
        let pooling = match pooling {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => b"{}".to_vec(),
            read => read?,
        };
        let digests =
            [&config, &tokenizer, &weights, &pooling].map(|bytes| Digest::of(bytes).to_string());
        let id = Digest::of(format!("{METHOD_VERSION} {}", digests.join(" ")).as_bytes());

        let pooling: Value = serde_json::from_slice(&pooling).map_err(invalid(FILES[3]))?;
        let config: Value = serde_json::from_slice(&config).map_err(invalid(FILES[0]))?;
        if config["model_type"] != "bert" {
            let kind = &config["model_type"];
            return Err(format!("its type is {kind}, and only \"bert\" is supported").into());
        }
        let config: Config = serde_json::from_value(config).map_err(invalid(FILES[0]))?;
        let mut tokenizer = Tokenizer::from_bytes(tokenizer).map_err(invalid(FILES[1]))?;
        let max_length = MAX_TOKENS.min(config.max_position_embeddings);
        let truncation = TruncationParams { max_length, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation))?;
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu);
        let bert = weights.and_then(|weights| BertModel::load(weights, &config));

        let mut model = Self {
            id,
            tokenizer,
            bert: bert.map_err(invalid(FILES[2]))?,
            uses_first_token: pooling["pooling_mode_cls_token"] == true,
            neutral: Vec::new(),
        };
        model.neutral = mean(&model.encode(NEUTRAL_TEXTS.map(str::to_owned).into())?);
        Ok(model)
    }

    pub(crate) fn embed_query(&self, text: &str) -> Result<Vector> {
        Ok(Vector::of(&self.embed(vec![text.to_owned()])?[0]))
    }

    /// Embeds the passages of the connector `name`.
    pub(crate) fn embed_document(&self, name: &str, document: &Document) -> Result<Vectors> {
        let texts = document.passages(name).map(|[name, text]| format!("{}: {text}", spaced(name)));
        Ok(Vectors::of(&self.embed(texts.collect())?))
    }

    fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
        let centre = |vector: Vec<f32>| unit(vector.iter().zip(&self.neutral).map(|(a, b)| a - b));
        Ok(self.encode(texts)?.into_iter().map(centre).collect())
    }

    /// Returns the model's vector for each text.
    fn encode(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
        let encodings = texts.into_iter().map(|text| self.tokenizer.encode(text, true));
        let encodings = encodings.collect::<Result<Vec<_>>>()?;
        let mut vectors = vec![Vec::new(); encodings.len()];
        // A batch is padded to its longest text, so texts of similar lengths go together.
        let mut by_length = Vec::from_iter(encodings.iter().zip(&mut vectors));
        by_length.sort_by_key(|(encoding, _)| encoding.len());
        for batch in by_length.chunks_mut(BATCH) {
            let states = self.run(&Vec::from_iter(batch.iter().map(|(encoding, _)| *encoding)))?;
            for (row, (encoding, vector)) in batch.iter_mut().enumerate() {
                let tokens = if self.uses_first_token { 1 } else { encoding.len() };
                **vector = unit(states.i((row, ..tokens))?.sum(0)?.to_vec1::<f32>()?);
            }
        }
        Ok(vectors)
    }

    /// Returns the last layer's state for each token of each text.
    fn run(&self, batch: &[&Encoding]) -> Result<Tensor> {
        let length = batch.iter().map(|encoding| encoding.len()).max().unwrap_or_default();
        let padded = |part: fn(&Encoding) -> &[u32]| {
            let rows = batch.iter().flat_map(|encoding| {
                part(encoding).iter().copied().chain(std::iter::repeat(0)).take(length)
            });
            Tensor::from_vec(rows.collect(), (batch.len(), length), &Device::Cpu)
        };
        let (ids, mask) = (padded(Encoding::get_ids)?, padded(Encoding::get_attention_mask)?);
        Ok(self.bert.forward(&ids, &ids.zeros_like()?, Some(&mask))?)
    }
}

fn invalid<E: std::fmt::Display>(file: &str) -> impl FnOnce(E) -> String {
    move |cause| format!("its {file} is not valid: {cause}")
}
